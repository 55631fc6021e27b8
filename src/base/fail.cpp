#include "base/fail.h"

namespace anysize {

template <class E>
void throw_formatted(fmt::string_view format, fmt::format_args arguments) {
  throw E(fmt::vformat(format, arguments));
}

template void throw_formatted<Error>(fmt::string_view, fmt::format_args);
template void throw_formatted<ModelError>(fmt::string_view, fmt::format_args);
template void throw_formatted<ShapeError>(fmt::string_view, fmt::format_args);
template void throw_formatted<InternalError>(fmt::string_view, fmt::format_args);

}  // namespace anysize
