#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>

namespace anysize::python {

/// Lets Python's signal handlers run during a long call that has released the GIL, so that Ctrl-C stops it.
class SignalWatch {
 public:
  /// Whether a handler has raised an exception.
  bool operator()() {
    const Clock::time_point now = Clock::now();
    if (now < next_look_) return false;
    next_look_ = now + interval;
    const nanobind::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nanobind::python_error());
    return raised_ != nullptr;
  }

  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// Taking the GIL from a busy thread costs 5 ms.
  static constexpr std::chrono::milliseconds interval{200};

  Clock::time_point next_look_ = Clock::now() + interval;
  std::exception_ptr raised_;
};

}  // namespace anysize::python
