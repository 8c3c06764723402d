#pragma once

#include <cstdint>

#include "connectors/kafka/cluster.h"

namespace tailrace::kafka {

// Returns a client for PartitionConsumers, which joins no group. `fetch_wait` sets
// fetch.wait.max.ms.
Client MakeConsumerClient(Url url, Duration fetch_wait, const Context& context);

// Reads the committed messages of one partition. At most one may exist per partition and client.
class PartitionConsumer {
 public:
  PartitionConsumer(Client& client, Partition partition,
                    int64_t start_offset = RD_KAFKA_OFFSET_BEGINNING);
  ~PartitionConsumer();

  // Returns null on timeout or at the end of the partition.
  Message Poll(int timeout_ms);

  // Returns null at the end of the partition, once the end offset is at least `min_end_offset`.
  // Waits up to `timeout` for an open transaction that holds the end offset lower.
  Message Next(int64_t min_end_offset = 0, Duration timeout = {});

  // The offset of the last end-of-partition event, or -1 if there was none or a message followed
  // it.
  [[nodiscard]] int64_t end_offset() const { return end_offset_; }

 private:
  Client& client_;
  const Partition partition_;
  const TopicHandle topic_;
  int64_t end_offset_ = -1;
};

}  // namespace tailrace::kafka
