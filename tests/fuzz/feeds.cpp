#include <cstdlib>
#include <string>

#include "formats/decoder.h"
#include "formats/event.h"
#include "formats/message_framing.h"
#include "formats/types.h"
#include "model/schema/table_schema.h"
#include "parsers.h"

namespace tailrace::fuzz {
namespace {

// Aborts unless each value parses as its own type and as a wider type.
class ValueChecker final : public formats::Listener {
 public:
  void HandleEvent(const formats::Event& event) override {
    ++events;
    for (const auto* row : {&event.before, &event.after}) {
      for (const formats::Field& field : *row) {
        if (!field.cell.has_bytes()) continue;
        if (field.type == nullptr) std::abort();
        Check(field.cell.bytes(), *field.type);
        Check(field.cell.bytes(), formats::GetCommonSupertype(*field.type, last_));
        last_ = *field.type;
      }
    }
  }
  void HandleWarning(const std::string& /*warning*/) override {}

  size_t events = 0;

 private:
  static void Check(std::string_view text, const Type& type) {
    std::string scratch;
    if (!ParseText(text, type, scratch) && type.modifier != kLenient) std::abort();
  }

  Type last_ = formats::GetUnknownType();
};

}  // namespace

size_t ReadFeed(std::string_view text) {
  formats::Decoder decoder(formats::Format::kAuto);
  ValueChecker checker;
  for (bool keyed = false;;) {
    const formats::Frame frame = formats::ReadNextFrame(text, formats::EndOfInput::kFinal, keyed);
    if (frame.status <= formats::Frame::Status::kIncomplete) return checker.events;
    if (frame.end == 0 || frame.end > text.size()) std::abort();
    try {
      decoder.Decode(frame.key, frame.value, checker);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kRow) throw;
    }
    keyed = !frame.key.empty();
    text.remove_prefix(frame.end);
  }
}

}  // namespace tailrace::fuzz
