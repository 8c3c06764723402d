#pragma once

#include <functional>

#include "engine/runtime/pipeline_context.h"

// Lets another process read the target at exactly the position of a source snapshot while a sync is
// running. The sync pauses, receives the snapshot's position, streams up to it, and pauses again.
namespace tailrace {

// The sync's side of the protocol. Returns once no pause is requested.
void ServePauses(PipelineContext& pipeline,
                 const std::function<void(const Position&)>& stream_until);

// The requester's side of the protocol. The sync resumes when this object is destroyed or its
// connection closes.
class PauseBarrier {
 public:
  // Waits until the sync has paused or exited. The arguments must outlive the barrier.
  PauseBarrier(Target& target, const Context& context);
  PauseBarrier(const PauseBarrier&) = delete;
  PauseBarrier& operator=(const PauseBarrier&) = delete;
  ~PauseBarrier();

  // Makes the sync advance to `position`, which must be that of a snapshot taken during the pause.
  // Returns the state at that position, or nullopt if the sync did not reach it.
  std::optional<PipelineState> AdvanceTo(const Position& position, const ChangeLog& log);

 private:
  // Returns false if the sync exits first.
  bool WaitUntil(const char* description, const std::function<bool()>& is_done);

  Target& target_;
  const Context& context_;
  bool paused_;
};

}  // namespace tailrace
