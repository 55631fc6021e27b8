// Reading protocol buffers safely with protozero, which checks a field's wire type only by assert.
//
//   for (Fields field(message); field.next();) {
//     switch (field.key()) {
//       case text_field(1): name = field.text(); break;
//       default: field.keep_in(rest);
//     }
//   }
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace anysize::onnx {

// A key is a field's number and wire type together.
constexpr std::uint32_t integer_field(std::uint32_t number) { return number << 3; }
constexpr std::uint32_t double_field(std::uint32_t number) { return number << 3 | 1; }
/// Strings, messages and packed lists.
constexpr std::uint32_t text_field(std::uint32_t number) { return number << 3 | 2; }
constexpr std::uint32_t float_field(std::uint32_t number) { return number << 3 | 5; }

/// Malformed bytes throw a protozero::exception.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    start_ = reader_.data().data();
    return reader_.next();
  }
  std::uint32_t key() const { return reader_.tag_and_type(); }
  std::uint32_t number() const { return reader_.tag(); }

  std::int64_t integer() { return reader_.get_int64(); }
  float real() { return reader_.get_float(); }
  std::string_view text() {
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  /// The field's value as it is encoded, whatever its wire type.
  std::string_view encoded_value() {
    if (reader_.wire_type() == protozero::pbf_wire_type::length_delimited) return text();
    const char* first = reader_.data().data();
    reader_.skip();
    return {first, reader_.data().data()};
  }

  /// Reads one integer or a packed list of them, whichever the field holds.
  void append_integers(std::vector<std::int64_t>& list) {
    const std::string_view packed = encoded_value();
    for (const char* at = packed.data(); at != packed.data() + packed.size();) {
      list.push_back(static_cast<std::int64_t>(protozero::decode_varint(&at, packed.data() + packed.size())));
    }
  }

  void skip() { reader_.skip(); }
  /// Appends the field whose value has just been read, key and all.
  void copy_to(std::string& rest) const { rest.append(start_, reader_.data().data()); }
  void keep_in(std::string& rest) {
    skip();
    copy_to(rest);
  }

 private:
  protozero::pbf_reader reader_;
  const char* start_ = nullptr;
};

}  // namespace anysize::onnx
