#include "model.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "option_lists.h"
#include "status.h"

namespace anysize::triton {
namespace {

using Json = nlohmann::json;

Json read_config(ModelHandle* handle) {
  Message* message = nullptr;
  expect_success(TRITONBACKEND_ModelConfig(handle, 1, &message));
  const std::unique_ptr<Message, Status* (*)(Message*)> owner(message, TRITONSERVER_MessageDelete);
  const char* text = nullptr;
  size_t bytes = 0;
  expect_success(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  return Json::parse(text, text + bytes);
}

std::filesystem::path find_model_file(ModelHandle* handle, const Json& config) {
  int kind = 0;
  const char* repository = nullptr;
  uint64_t version = 0;
  expect_success(TRITONBACKEND_ModelRepository(handle, &kind, &repository));
  expect_success(TRITONBACKEND_ModelVersion(handle, &version));
  const std::filesystem::path folder = std::filesystem::path(repository) / std::to_string(version);
  if (const std::string name = config.value("default_model_filename", ""); !name.empty()) return folder / name;
  const bool is_onnx = !exists(folder / "model.engine") && exists(folder / "model.onnx");
  return folder / (is_onnx ? "model.onnx" : "model.engine");
}

Options options_in(const Json& config) {
  Options options;
  const Json parameters = config.value("parameters", Json::object());
  for (const auto& [key, value] : parameters.items()) {
    // Those are for the server itself.
    if (!key.starts_with("TRITON_")) plugin::parse_option_or_list(options, key, value.value("string_value", ""));
  }
  return options;
}

/// A configuration that does not suit its model should fail now, and not at every request.
void check_names(const Json& config, const char* kind, const std::vector<TensorInfo>& infos) {
  const Json listed = config.value(kind, Json::array());
  if (listed.empty() && !infos.empty())
    throw Error(fmt::format("the configuration lists no {}; `anysize triton` writes one that does", kind));
  for (const Json& tensor : listed) {
    const std::string name = tensor.at("name");
    if (std::ranges::count(infos, name, &TensorInfo::name) == 0)
      throw Error(fmt::format("the configuration lists the {} '{}', which the model lacks", kind, name));
  }
}

}  // namespace

Model load_model(ModelHandle* handle) {
  const Json config = read_config(handle);
  const Engine engine = Engine::load(find_model_file(handle, config), options_in(config));
  for (const std::string& warning : engine.warnings()) log_message(LogLevel::warning, warning);
  check_names(config, "input", engine.inputs());
  check_names(config, "output", engine.outputs());
  return {engine, config.value("max_batch_size", 0) > 0};
}

}  // namespace anysize::triton
