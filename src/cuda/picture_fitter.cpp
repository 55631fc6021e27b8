#include "cuda/picture_fitter.h"

#include <algorithm>

#include "base/convert.h"
#include "cuda/operands.h"

namespace anysize::cuda {
namespace {

/// `lengths` are [count, height, width, channels].
Picture dense_picture(const Tensor& tensor, const Shape& lengths, bool has_channels_last = true) {
  const int64_t width = lengths[2];
  const int64_t channels = lengths[3];
  const int64_t plane = lengths[1] * width;
  return {{const_cast<void*>(tensor.data()), element_of(tensor.dtype())},
          plane * channels,
          has_channels_last ? width * channels : width,
          has_channels_last ? channels : 1,
          has_channels_last ? 1 : plane,
          narrowed(lengths[1]),
          narrowed(width),
          narrowed(channels)};
}

FitArguments between_pictures(const Tensor& from, const Picture& to) {
  const int64_t samples = narrowed(from.shape()[0] * to.image_stride);
  return {{static_cast<uint32_t>(samples), divisor_of(to.channels), divisor_of(to.width), divisor_of(to.height)},
          dense_picture(from, from.shape()),
          to};
}

std::size_t table_bytes(const ByteFit::Axis& axis) { return (axis.first.size() + axis.weights.size()) * sizeof(float); }

/// Takes its room from the front of `table`.
Filter filter_of(const ByteFit::Axis& axis, StreamQueue::Table& table) {
  const std::size_t weights_start = axis.first.size() * sizeof(int);
  std::transform(axis.first.begin(), axis.first.end(), reinterpret_cast<int*>(table.on_host), narrowed);
  std::copy(axis.weights.begin(), axis.weights.end(), reinterpret_cast<float*>(table.on_host + weights_start));
  const std::byte* start = table.on_device;
  table = {table.on_host + table_bytes(axis), start + table_bytes(axis)};
  return {reinterpret_cast<const int*>(start), reinterpret_cast<const float*>(start + weights_start),
          narrowed(axis.width), narrowed(axis.start), narrowed(ssize(axis.first))};
}

}  // namespace

PictureFitter::PictureFitter(const Device& device)
    : queue_(dynamic_cast<const Memory&>(device)),
      resample_(dynamic_cast<const Memory&>(device).gpu().entry("resample_bytes")),
      convert_(dynamic_cast<const Memory&>(device).gpu().entry("convert_bytes")) {}

void* PictureFitter::begin(std::optional<void*> stream) {
  queue_.begin(stream);
  return queue_.stream();
}

Tensor PictureFitter::fit(const ByteFit& fit, const Tensor& pictures) {
  if (pictures.size() == 0) return queue_.allocate(fit.table.dtype(), fit.input_shape);
  // None may be dropped before the launches that read it are on the stream.
  std::vector<Tensor> canvases = {pictures.reshaped(fit.pictures)};
  if (pictures.gpu() < 0) {
    canvases.push_back(queue_.allocate(DType::uint8, fit.pictures));
    queue_.transfer(pictures.data(), Place::host, canvases.back().data(), Place::device, pictures.bytes());
  }
  if (fit.makes_grey) canvases.push_back(make_grey(canvases.back()));
  for (const ByteFit::Pass& pass : fit.passes) canvases.push_back(resample(canvases.back(), pass, fit.fill));
  Tensor input = normalize(canvases.back(), fit);
  queue_.submit();
  return input;
}

Tensor PictureFitter::make_grey(const Tensor& pictures) {
  Shape shape = pictures.shape();
  shape[3] = 1;
  Tensor grey = queue_.allocate(DType::uint8, shape);
  const FitArguments arguments = between_pictures(pictures, dense_picture(grey, shape));
  queue_.launch(convert_, blocks_for(arguments.pixels.items), arguments);
  return grey;
}

Tensor PictureFitter::resample(const Tensor& pictures, const ByteFit::Pass& pass, int fill) {
  const Shape shape = {pictures.shape()[0], pass.rows.length, pass.columns.length, pictures.shape()[3]};
  Tensor canvas = queue_.allocate(DType::uint8, shape);
  FitArguments arguments = between_pictures(pictures, dense_picture(canvas, shape));
  StreamQueue::Table table = queue_.add_table(table_bytes(pass.rows) + table_bytes(pass.columns));
  arguments.rows = filter_of(pass.rows, table);
  arguments.columns = filter_of(pass.columns, table);
  arguments.fill = fill;
  queue_.launch(resample_, blocks_for(arguments.pixels.items), arguments);
  return canvas;
}

Tensor PictureFitter::normalize(const Tensor& pictures, const ByteFit& fit) {
  Shape lengths = pictures.shape();
  lengths[3] = fit.table.shape()[0];
  Tensor input = queue_.allocate(fit.table.dtype(), fit.input_shape);
  FitArguments arguments = between_pictures(pictures, dense_picture(input, lengths, fit.has_channels_last));
  const std::vector<float> results = read_as<float>(fit.table);
  const StreamQueue::Table table = queue_.add_table(results.size() * sizeof(float));
  std::copy(results.begin(), results.end(), reinterpret_cast<float*>(table.on_host));
  arguments.table = reinterpret_cast<const float*>(table.on_device);
  arguments.swaps_red_and_blue = fit.swaps_red_and_blue ? 1 : 0;
  queue_.launch(convert_, blocks_for(arguments.pixels.items), arguments);
  return input;
}

}  // namespace anysize::cuda
