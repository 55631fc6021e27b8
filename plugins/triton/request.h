// A request as items for `run_many`. One of tensors is one item. One of picture files is an item for each picture,
// since those may differ in size.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "model.h"
#include "server.h"

namespace anysize::triton {

/// It borrows the request's memory.
class RequestItems {
 public:
  RequestItems(const Model& model, Request* request);

  std::size_t count() const { return count_; }

  /// As Triton's statistics count it.
  std::size_t batch_size() const { return batch_size_; }

  /// Pictures are decoded only now, so that a batch never holds all of its own at once.
  Named<Tensor> item(std::size_t index) const;

 private:
  struct Input {
    std::string name;
    /// Of files: their bytes, which `files` points into.
    Tensor tensor;
    std::vector<std::span<const std::byte>> files;
  };

  Input read_input(RequestInput* handle);

  const Model& model_;
  std::vector<Input> inputs_;
  std::size_t count_ = 1;
  std::size_t batch_size_ = 1;
};

std::vector<std::string> outputs_asked_for(Request* request);

}  // namespace anysize::triton
