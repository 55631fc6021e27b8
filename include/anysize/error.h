#pragma once

#include <stdexcept>

namespace anysize {

/// The base of everything that anysize throws. Its message is written for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model is damaged, inconsistent, or uses something that anysize cannot run.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// The inputs do not suit the model: a wrong name, data type, rank or size.
class ShapeError : public Error {
 public:
  using Error::Error;
};

}  // namespace anysize
