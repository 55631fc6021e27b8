// Surviving a fork. The child has only the thread that called it, so a lock that another thread held stays held.
#pragma once

#include <mutex>

namespace anysize {

/// The one lock for the little that an engine's callers share. A fork waits until it is free.
/// Hold it for a few instructions, and call nothing that may take it again.
[[nodiscard]] std::unique_lock<std::mutex> lock_shared_state();

/// How many forks lie between the program's start and this process.
int fork_count();

}  // namespace anysize
