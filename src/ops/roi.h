#pragma once

#include "graph/op.h"

namespace anysize {

/// A small map of fixed size for each box.
struct BoxPooling : Op {
  int64_t height = 1;
  int64_t width = 1;
  float spatial_scale = 1;

  void infer_for_boxes_of(Inference& node, int64_t numbers) const;
  /// An image that the batch lacks is an Error.
  static int64_t checked_image(double image, int64_t box, int64_t images);
};

/// The inputs are X, the boxes as x1, y1, x2, y2, and the image of each. A sample more than an element outside counts
/// as zero, and a nearer one as on the border.
struct RoiAlign final : BoxPooling {
  bool takes_maximum = false;
  bool half_pixel = true;
  int64_t sampling_ratio = 0;

  /// How one side of a box is cut into bins, and each bin into samples.
  struct Side {
    float start;
    float bin;
    int64_t samples;

    double at(int64_t b, int64_t s) const {
      return start + static_cast<float>(b) * bin + (static_cast<float>(s) + 0.5F) * bin / static_cast<float>(samples);
    }
  };

  Side cut(float from, float to, int64_t bins) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
