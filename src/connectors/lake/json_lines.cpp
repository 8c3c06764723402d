#include <absl/strings/escaping.h>

#include <map>
#include <stdexcept>

#include "common/bytes.h"
#include "common/json.h"
#include "common/strings.h"
#include "connectors/lake/formats.h"

namespace tailrace::lake {
namespace {

// Lake format 1 has no short escapes for control characters.
void AppendQuoted(std::string& out, std::string_view text) {
  AppendJsonString(out, text, /*short_escapes=*/"");
}

class JsonRowBuffer final : public RowBuffer {
 public:
  explicit JsonRowBuffer(std::span<const Field> fields) : fields_(fields) {}

  [[nodiscard]] const std::string& lines() const { return lines_; }

  void Append(size_t column, const Value& value) override {
    BeginField(column);
    const Field& field = fields_[column];
    const auto* text = std::get_if<Text>(&value);
    if (field.storage_type == StorageType::kNameList) {
      for (ByteReader names(text->text); !names.rest().empty();) {
        lines_ += lines_.back() == ':' ? '[' : ',';
        AppendQuoted(lines_, names.ReadTerminated());
      }
      lines_ += ']';
    } else if (field.storage_type == StorageType::kBinary) {
      AppendQuoted(lines_,
                   absl::Base64Escape(text != nullptr ? text->text : std::get<Bytes>(value).bytes));
    } else if (text != nullptr) {
      AppendQuoted(lines_, text->text);
    } else {
      AppendScalar(field, value);
    }
    EndField(column);
  }

  void AppendNull(size_t column) override {
    BeginField(column);
    lines_ += "null";
    EndField(column);
  }

 private:
  void BeginField(size_t column) {
    lines_ += column == 0 ? '{' : ',';
    AppendQuoted(lines_, fields_[column].name);
    lines_ += ':';
  }

  void EndField(size_t column) {
    if (column + 1 == fields_.size()) lines_ += "}\n";
    bytes_ = lines_.size();
  }

  // Decimals are written as strings, because readers would parse numbers as floats.
  void AppendScalar(const Field& field, const Value& value) {
    text_.clear();
    AppendText(text_, value, field.type.kind);
    const bool is_float =
        field.type.kind == TypeKind::kFloat && text_.find_first_of("IN") == std::string::npos;
    if (!is_float && field.storage_type > StorageType::kInt64) return AppendQuoted(lines_, text_);
    lines_ += text_;
    if (is_float && text_.find_first_of(".e") == std::string::npos) lines_ += ".0";  // Keeps -0.
  }

  const std::span<const Field> fields_;
  std::string lines_;
  std::string text_;
};

class JsonEncoder final : public FileEncoder {
 public:
  void AddRowGroup(std::span<const RowBuffer* const> rows, std::string& out) override {
    for (const RowBuffer* part : rows) out += static_cast<const JsonRowBuffer*>(part)->lines();
  }
};

// Uses the SAX interface, because only that preserves a number's original digits.
class JsonDecoder final : public FileDecoder, nlohmann::json_sax<Json> {
 public:
  JsonDecoder(std::span<const Field> fields, const FileHandle& file)
      : fields_(fields), file_(file), size_(file.size()), values_(fields.size()) {
    for (size_t column = 0; column < fields.size(); ++column)
      columns_[fields[column].name] = column;
  }

  bool Next(std::span<Cell> cells) override {
    const std::optional<std::string_view> line = ReadLine();
    if (!line) return false;
    for (std::optional<std::string>& value : values_) value.reset();
    Json::sax_parse(*line, static_cast<json_sax*>(this));
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::optional<std::string>& value = values_[column];
      cells[column] = value ? Cell::FromBytes(*value) : Cell();
    }
    return true;
  }

 private:
  std::optional<std::string_view> ReadLine() {
    constexpr uint64_t kReadChunkBytes = 64 << 10;
    size_t end = buffer_.find('\n', consumed_bytes_);
    while (end == std::string::npos) {
      if (offset_ == size_) return std::nullopt;
      buffer_.erase(0, std::exchange(consumed_bytes_, 0));
      const size_t searched = buffer_.size();
      file_.Read(offset_, std::min(kReadChunkBytes, size_ - offset_), buffer_);
      offset_ += buffer_.size() - searched;
      end = buffer_.find('\n', searched);
    }
    const size_t start = std::exchange(consumed_bytes_, end + 1);
    return std::string_view(buffer_).substr(start, end - start);
  }

  bool SetValue(std::string text) {
    if (column_ == fields_.size()) return true;
    const Field& field = fields_[column_];
    std::optional<std::string>& value = values_[column_];
    if (field.storage_type == StorageType::kNameList) text = value.value_or("") + text + '\0';
    if (field.storage_type == StorageType::kBinary) {
      std::string bytes;
      if (!absl::Base64Unescape(text, &bytes))
        throw std::invalid_argument("column " + field.name + " is not base64");
      text.clear();
      AppendText(text,
                 field.type.kind == TypeKind::kBytes ? Value(Bytes{bytes}) : Value(Text{bytes}),
                 field.type.kind);
    }
    value = std::move(text);
    return true;
  }

  bool key(std::string& name) override {
    const auto found = columns_.find(name);
    column_ = found != columns_.end() ? found->second : fields_.size();
    return true;
  }
  bool null() override { return true; }
  bool boolean(bool value) override { return SetValue(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return SetValue(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return SetValue(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& digits) override {
    return SetValue(digits.ends_with(".0") ? digits.substr(0, digits.size() - 2) : digits);
  }
  bool string(std::string& text) override { return SetValue(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return true; }
  bool start_object(size_t /*size*/) override { return true; }
  bool end_object() override { return true; }
  bool start_array(size_t /*size*/) override { return true; }
  bool end_array() override { return true; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    throw std::invalid_argument(error.what());
  }

  const std::span<const Field> fields_;
  const FileHandle& file_;
  const uint64_t size_;
  std::map<std::string, size_t> columns_;
  uint64_t offset_ = 0;
  std::string buffer_;
  size_t consumed_bytes_ = 0;
  std::vector<std::optional<std::string>> values_;
  size_t column_ = 0;
};

}  // namespace

constexpr FileCodecFactory kJsonLinesFactory{
    [](std::span<const Field> columns) -> std::unique_ptr<RowBuffer> {
      return std::make_unique<JsonRowBuffer>(columns);
    },
    [](std::span<const Field>, Compression) -> std::unique_ptr<FileEncoder> {
      return std::make_unique<JsonEncoder>();
    },
    [](std::span<const Field> columns, const FileHandle& file) -> std::unique_ptr<FileDecoder> {
      return std::make_unique<JsonDecoder>(columns, file);
    }};

}  // namespace tailrace::lake
