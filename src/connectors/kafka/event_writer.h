#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "connectors/kafka/admin.h"
#include "connectors/kafka/event_serializer.h"
#include "connectors/kafka/state_store.h"
#include "model/spi/target.h"

namespace tailrace::kafka {

// Writes a locked pipeline's changes as events in the producer's transaction.
class EventWriter {
 public:
  // `database` is the value of `source.db` in the events.
  EventWriter(Client& client, Producer& producer, KafkaStateStore& state_store,
              const std::string& database)
      : client_(client), producer_(producer), state_store_(state_store), database_(database) {}

  // Creates the topic if necessary. A `load_mode` that truncates starts a new epoch.
  void PrepareTopic(const TableMapping& mapping, LoadMode load_mode);
  void RecordSchemaChange(const TableMapping& mapping);
  // Writes nothing if it throws a row Error.
  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                WallTime now);

 private:
  // The state of one table's topic during one Write() call.
  struct TopicContext {
    EventSerializer* serializer = nullptr;
    std::string topic;
    TopicRecord record;
    TopicConfig config;
    std::vector<Cell> before;
    std::vector<Cell> after;
    bool has_unenforced_key = false;
  };
  enum class Pass : uint8_t { kCheck, kSend };

  TopicContext MakeTopicContext(const TableMapping& mapping);
  void EmitChange(TopicContext& context, const Change& change, char insert_op, Pass pass);
  void EmitUpdate(TopicContext& context, bool has_before, Pass pass);
  void EmitEvent(TopicContext& context, char op, std::span<const Cell> before,
                 std::span<const Cell> after, Pass pass);
  // `truncates`: a truncate event follows, which needs the epoch's start offsets.
  void StartEpoch(TopicContext& context, bool truncates);

  Client& client_;
  Producer& producer_;
  KafkaStateStore& state_store_;
  const std::string& database_;
  const ProducerLimits limits_ = GetProducerLimits(client_.url());
  std::map<std::string, TopicConfig> topic_configs_;
  std::map<std::pair<TableName, std::string>, EventSerializer>
      serializers_;  // By target and table id.
  WallTime now_;
  SourceCommit commit_;  // The source commit of the current change.
  std::string key_;
  std::string value_;
};

}  // namespace tailrace::kafka
