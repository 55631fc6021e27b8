// From a picture's bytes to the numbers that a model takes.
#pragma once

#include <span>
#include <vector>

#include "anysize/options.h"
#include "image/picture_input.h"
#include "image/pixels.h"

namespace anysize::image {

/// Throws an Error unless `options.mean` and `options.stddev` are sound, and apply to one of `inputs`.
void check_normalization(const Options& options, std::span<const PictureInput> inputs);

/// A byte has so few values that each channel's arithmetic is a table, whatever the model's type.
class ColourTables {
 public:
  ColourTables(const PictureInput& input, const Options& options);

  /// `from` is grey, or has at least three channels. `to` is one picture's place in the model's input.
  void convert(const Pixels& from, void* to, ThreadPool& pool) const;

 private:
  template <class Element>
  void convert_as(const Pixels& from, Element* to, ThreadPool& pool) const;

  Layout layout_;
  bool bgr_;
  /// [channel, byte]
  Tensor tables_;
};

/// `to` has one channel and the same size.
void make_grey(const Pixels& from, const Pixels& to, ThreadPool& pool);

}  // namespace anysize::image
