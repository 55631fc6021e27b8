#include "cpu/backend.h"
namespace anysize::cpu {
std::shared_ptr<const Backend> make_backend(const Settings& /*settings*/) { return std::make_shared<Backend>(); }
}  // namespace anysize::cpu
