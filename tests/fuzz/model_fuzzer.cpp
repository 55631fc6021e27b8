// ONNX files and engine files: reading, compiling, binding, running, and now and then `check` and `unfreeze`.
#include <cstring>
#include <string>

#include "anysize/error.h"
#include "mutate.h"
#include "onnx/proto.h"
#include "untrusted_model.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace {

using namespace anysize;

std::string text_of(const std::uint8_t* data, std::size_t size) { return {data, data + size}; }

/// Otherwise no changed engine file would get further than its header. See docs/engine-format.md.
void mend_engine_header(std::string& file) {
  constexpr std::size_t checksum_at = 16;
  constexpr std::size_t checked_from = 24;
  if (!file.starts_with("\x89"
                        "ANYSIZE") ||
      file.size() < 64)
    return;
  onnx::Checksum checksum;
  checksum.add(bytes_of(file).subspan(checked_from));
  const std::uint64_t value = checksum.value();
  std::memcpy(&file[checksum_at], &value, sizeof value);
}

/// The size of the edited model, or 0 if the bytes are not a model or the result does not fit.
template <class Edit>
std::size_t edit_model(const std::string& file, std::uint8_t* into, std::size_t room, const Edit& edit) {
  try {
    onnx::ModelProto model = onnx::parse(onnx::Blob(file));
    edit(model);
    const std::string edited = onnx::serialize(model);
    if (edited.size() > room) return 0;
    std::memcpy(into, edited.data(), edited.size());
    return edited.size();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string file = text_of(data, size);
  mend_engine_header(file);
  test::try_model(file);
  if (size % 32 == 0) test::try_diagnosing(file);
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  const auto edit = [seed](onnx::ModelProto& model) { test::mutate(model, seed); };
  const std::size_t edited = seed % 5 == 0 ? 0 : edit_model(text_of(data, size), data, room, edit);
  return edited != 0 ? edited : LLVMFuzzerMutate(data, size, room);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* into, std::size_t room, unsigned seed) {
  return edit_model(text_of(first, first_size), into, room, [&](onnx::ModelProto& model) {
    test::append(model, onnx::parse(onnx::Blob(text_of(second, second_size))), seed);
  });
}
