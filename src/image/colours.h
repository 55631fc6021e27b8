// From a picture's samples to the numbers that a model takes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "anysize/options.h"
#include "image/picture_input.h"
#include "image/pixels.h"

namespace anysize::image {

/// Throws an Error unless `options.mean` and `options.stddev` are sound, and apply to one of `inputs`.
void check_normalization(const Options& options, std::span<const PictureInput> inputs);

/// Computes (sample / unit - mean) / std, in the type and layout of one input.
class Normalizer {
 public:
  /// `white` is the fit's, for pictures that are not uint8.
  Normalizer(const PictureInput& input, const Options& options, std::optional<double> white);

  /// The sample that stands for white.
  double white_in(DType samples) const;

  /// `from` has the input's channels, or is grey, RGB or RGBA for an input in colour. `to` is one picture's place in
  /// the input.
  void convert(const Pixels& from, void* to, const ThreadPool& pool) const;

  /// What `convert` does with bytes.
  const Tensor& tables() const { return tables_; }
  bool swaps_red_and_blue() const { return bgr_; }

 private:
  /// What a mean or a std is measured in.
  enum class Scale { zero_to_one, zero_to_255, samples };

  static Scale scale_of(const Options& options);
  float unit_in(DType samples) const;
  void convert_deep(const Pixels& from, void* to, const ThreadPool& pool) const;

  /// `function_for(channel)` gives the function from a sample to an element of that channel.
  template <class Sample, class Element, class FunctionFor>
  void map_samples(const Pixels& from, Element* to, const ThreadPool& pool, const FunctionFor& function_for) const;

  Layout layout_;
  bool bgr_;
  std::optional<double> white_;
  Scale scale_ = Scale::zero_to_one;
  /// For each channel.
  std::vector<float> means_;
  std::vector<float> deviations_;
  /// [channel, byte], in the input's type. A byte has so few values that all their results are kept.
  Tensor tables_;
};

/// `to` has one channel, and the size and type of `from`.
void make_grey(const Pixels& from, const Pixels& to, const ThreadPool& pool);

}  // namespace anysize::image
