// anysize's parallel loops, on the session's own threads. Their number, affinity and spinning are then the session's.
#pragma once

#include <utility>

#include "anysize/executor.h"
#include "ort.h"

namespace anysize::provider {

class SessionThreads : public Executor {
 public:
  /// ONNX Runtime lends its threads only through a kernel's context. While this lives, the thread's loops use that one.
  class Loan {
   public:
    explicit Loan(const OrtKernelContext* context) : outer_(std::exchange(context_, context)) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { context_ = outer_; }

   private:
    const OrtKernelContext* outer_;
  };

  void run(int count, const std::function<void(int)>& job) override {
    const OrtKernelContext* context = context_;
    if (context == nullptr) {
      for (int number = 0; number < count; ++number) job(number);
      return;
    }
    // Its pool takes no loop within a loop.
    const Loan none(nullptr);
    auto call = [&job](size_t number) { job(static_cast<int>(number)); };
    const auto forward = [](void* erased, size_t number) { (*static_cast<decltype(call)*>(erased))(number); };
    Ort::ThrowOnError(Ort::GetApi().KernelContext_ParallelFor(context, forward, count, 0, &call));
  }

 private:
  static inline constinit thread_local const OrtKernelContext* context_ = nullptr;
};

}  // namespace anysize::provider
