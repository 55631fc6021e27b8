#include "image/steps.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "anysize/picture.h"

namespace anysize::image {
namespace {

constexpr std::size_t most_steps = 32;

/// In the order of FitStep::Kind.
constexpr std::array<std::string_view, 9> step_names = {"scale",   "longest",   "shortest", "limit", "multiple",
                                                        "stretch", "letterbox", "crop",     "pad"};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

template <class Number>
std::optional<Number> parse_number(std::string_view text, Number least, Number most) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole_text = error == std::errc() && end == text.data() + text.size();
  return is_whole_text && number >= least && number <= most ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> parse_side(std::string_view text) { return parse_number<int64_t>(text, 1, longest_side); }

/// "480x640", or "640" for a square.
std::optional<Size> parse_size(std::string_view text) {
  const std::size_t cross = text.find('x');
  const auto height = parse_side(text.substr(0, cross));
  const auto width = cross == std::string_view::npos ? height : parse_side(text.substr(cross + 1));
  return height && width ? std::optional(Size{*height, *width}) : std::nullopt;
}

void add_step(Fit& fit, std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view name = trimmed(text.substr(0, colon));
  const std::string_view value = colon == std::string_view::npos ? "" : trimmed(text.substr(colon + 1));
  const auto need = [&](auto parsed, std::string_view what, std::string_view example) {
    if (!parsed)
      throw NotationError(fmt::format("the fit's step '{}' needs {}, as in {}:{}", text, what, name, example));
    return *parsed;
  };
  if (name == "fill") {
    fit.fill = static_cast<std::uint8_t>(need(parse_number(value, 0, 255), "a grey from 0 to 255", "114"));
    return;
  }
  if (name == "white") {
    fit.white = need(parse_number(value, 1e-30, 1e30), "a value above 0", "4095");
    return;
  }
  const auto* known = std::find(step_names.begin(), step_names.end(), name);
  if (known == step_names.end()) {
    throw NotationError(fmt::format(
        "'{}' is not a step of a fit. The steps are stretch, letterbox, crop, pad, scale:F, longest:N, shortest:N, "
        "limit:N, multiple:N, fill:N and white:N, with commas between them",
        text));
  }
  FitStep& step = fit.steps.emplace_back(FitStep{static_cast<FitStep::Kind>(known - step_names.begin())});
  if (step.kind == FitStep::Kind::scale) {
    step.number = need(parse_number(value, 1e-6, 1e6), "a factor above 0", "1.5");
  } else if (step.kind <= FitStep::Kind::multiple) {
    const auto* example = step.kind == FitStep::Kind::multiple ? "32" : "640";
    step.number =
        static_cast<double>(need(parse_side(value), fmt::format("a length from 1 to {}", longest_side), example));
  } else if (colon != std::string_view::npos) {
    step.target = need(parse_size(value), "no size, one side, or a height and a width", "480x640");
  }
}

}  // namespace

Fit parse_fit(std::string_view text) {
  Fit fit;
  if (trimmed(text) == "none") return fit;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    add_step(fit, trimmed(text.substr(start, end - start)));
    if (fit.steps.size() > most_steps) throw NotationError(fmt::format("the fit has over {} steps", most_steps));
    start = end + 1;
  }
  return fit;
}

}  // namespace anysize::image
