#include "progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/os.h"

namespace anysize::cli {
namespace {

constexpr size_t widest_bar = 40;
/// Seconds. A stage that is over sooner never shows.
constexpr double between_updates = 0.2;

std::string time_left(double seconds) {
  const long left = std::lround(seconds);
  return left < 3600 ? fmt::format("{}:{:02} left", left / 60, left % 60)
                     : fmt::format("{}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
}

}  // namespace

ProgressBar::ProgressBar(size_t total) : total_(total), has_terminal_(os::terminal_width()) {}

void ProgressBar::show(size_t done) {
  done_ = done;
  if (!has_terminal_ || total_ < 2) return;
  seconds_ += watch_.lap() / 1e3;
  std::string text = fmt::format("{}/{}", done, total_);
  if (done > 0) {
    const double rate = static_cast<double>(done) / seconds_;
    text += fmt::format("  {:.1f}/s  {}", rate, time_left(static_cast<double>(total_ - done) / rate));
  }
  draw(share_of(done, total_), text);
}

Progress ProgressBar::stage(std::string name) {
  if (!has_terminal_) return [](double /*done*/) {};
  if (total_ > 1) name = fmt::format("{}/{}  {}", done_, total_, name);
  return [this, name = std::move(name), watch = Stopwatch(), seconds = 0.0, shown_at = 0.0](double done) mutable {
    seconds += watch.lap() / 1e3;
    if (seconds < shown_at + between_updates || !(done > 0)) return;
    shown_at = seconds;
    draw(done, fmt::format("{} {:.0f}%  {}", name, std::floor(100 * done), time_left(seconds * (1 - done) / done)));
  };
}

void ProgressBar::draw(double done, const std::string& text) {
  // A line that wraps could not be erased.
  const size_t columns = os::terminal_width().value_or(1) - 1;
  const size_t width = std::min(widest_bar, columns / 3);
  const auto filled = static_cast<size_t>(static_cast<double>(width) * std::min(done, 1.0));
  const std::string line = fmt::format("[{:<{}}] {}", std::string(filled, '#'), std::max<size_t>(width, 1), text);
  fmt::print(stderr, "\r{}\x1b[K", line.substr(0, columns));
  is_shown_ = true;
}

void ProgressBar::hide() {
  if (std::exchange(is_shown_, false)) fmt::print(stderr, "\r\x1b[K");
}

}  // namespace anysize::cli
