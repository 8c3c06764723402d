#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace tailrace {

// Runs tasks on separate threads. The first exception requests a stop of the other tasks, and
// Finish() rethrows it.
class TaskGroup {
 public:
  using Task = std::function<void(const std::stop_token& stop_token)>;

  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup() { stop_source_.request_stop(); }

  void Start(Task task) {
    threads_.emplace_back([this, job = std::move(task)] { Run(job); });
  }

  // Runs `last_task` on the calling thread, then joins the other threads.
  void Finish(const Task& last_task = [](const std::stop_token&) {}) {
    Run(last_task);
    threads_.clear();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void Run(const Task& task) {
    try {
      task(stop_source_.get_token());
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      stop_source_.request_stop();
    }
  }

  std::stop_source stop_source_;
  std::mutex mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace tailrace
