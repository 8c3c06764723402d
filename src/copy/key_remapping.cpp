#include "copy/key_remapping.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "engine/initial_load/parallel_scanner.h"
#include "spill/external_sorter.h"

namespace tailrace {
namespace {

constexpr int64_t kKeysPerPage = 256;

// Returns a byte string with the same sort order as `key`.
std::string EncodeSortableKey(const Value& key) {
  if (const auto* uuid = std::get_if<Uuid>(&key)) return {uuid->bytes.begin(), uuid->bytes.end()};
  absl::int128 number = 0;
  if (const auto* decimal = std::get_if<Decimal>(&key)) {
    // Matches no row.
    if (!absl::SimpleAtoi(decimal->digits, &number)) number = absl::Int128Max();
  } else {
    number = std::get<int64_t>(key);
  }
  std::string bytes;
  AppendBigEndian(bytes, absl::Int128High64(number) ^ INT64_MIN);
  AppendBigEndian(bytes, absl::Int128Low64(number));
  return bytes;
}

// The sorted keys of a table's copied rows, in a spill file.
class SortedKeyFile {
 public:
  explicit SortedKeyFile(ExternalSorter& sorted) {
    std::string last;
    while (const auto key = sorted.Next()) {
      if (*key == last) continue;
      if (size_++ % kKeysPerPage == 0) first_keys_.emplace_back(*key);
      file_.Append(last = *key);
    }
  }

  [[nodiscard]] int64_t size() const { return size_; }

  std::optional<int64_t> FindIndex(const std::string& key) {
    const int64_t page = std::ranges::upper_bound(first_keys_, key) - first_keys_.begin() - 1;
    if (page < 0) return std::nullopt;
    const size_t width = key.size();
    const int64_t count = std::min(kKeysPerPage, size_ - (page * kKeysPerPage));
    if (std::exchange(cached_page_, page) != page) {
      keys_.clear();
      file_.Read(page * kKeysPerPage * width, count * width, keys_);
    }
    const auto key_at = [&](int64_t index) {
      return std::string_view(keys_).substr(index * width, width);
    };
    const auto indexes = std::views::iota(int64_t{0}, count);
    const auto found = std::ranges::lower_bound(indexes, std::string_view(key), {}, key_at);
    if (found == indexes.end() || key_at(*found) != key) return std::nullopt;
    return (page * kKeysPerPage) + *found;
  }

 private:
  SpillFile file_;
  std::vector<std::string> first_keys_;  // The first key of each page.
  int64_t size_ = 0;
  int64_t cached_page_ = -1;  // The page loaded in `keys_`.
  std::string keys_;
};

std::unique_ptr<SortedKeyFile> ReadKeys(
    const SelectedScan& selected, size_t memory_limit_bytes,
    const std::function<TableReader&(const ScanRequest&)>& get_reader) {
  const ScanRequest scan{
      std::make_shared<const TableSchema>(ProjectColumns(selected.schema(), selected.schema().key)),
      selected.scan.condition};
  const Column& column = scan.table->columns[0];
  ExternalSorter sorter(memory_limit_bytes / 8);
  std::string scratch;
  ParallelScanner(get_reader(scan), scan, 1, memory_limit_bytes)
      .ScanInOrder(/*large=*/false, [&](const Batch& batch) {
        for (const Change& change : batch.changes) {
          Cell cell;
          change.after.Unpack({&cell, 1});
          if (cell.has_bytes())
            sorter.Add(EncodeSortableKey(column.codec->Decode(cell.bytes(), column.type, scratch)));
        }
      });
  return std::make_unique<SortedKeyFile>(sorter);
}

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

Digest GenerateSecret() {
  Digest secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1)
    ThrowIfAnyError({{.message = "cannot generate random bytes for new UUID keys"}});
  return secret;
}

// Returns a version 4 UUID that is a deterministic function of `secret` and `index`.
Uuid DeriveUuid(Digest secret, int64_t index) {
  for (size_t byte = 0; byte < sizeof index; ++byte)
    secret[byte] ^= static_cast<unsigned char>(index >> (8 * byte));
  Digest digest{};
  SHA256(secret.data(), secret.size(), digest.data());
  digest[6] = (digest[6] & 0x0F) | 0x40;
  digest[8] = (digest[8] & 0x3F) | 0x80;
  Uuid uuid;
  std::copy_n(digest.begin(), uuid.bytes.size(), uuid.bytes.begin());
  return uuid;
}

// Maps the source keys of one table to its new keys.
class KeyMapping {
 public:
  KeyMapping(SchemaPtr table, std::unique_ptr<SortedKeyFile> keys, int64_t first)
      : table_(std::move(table)), keys_(std::move(keys)), first_key_(first) {}

  Value MapKey(const Value& source_key, bool is_reference) {
    const std::string key = EncodeSortableKey(source_key);
    const std::optional<int64_t> index = keys_->FindIndex(key);
    if (index && !(is_reference && rejected_keys_.contains(key))) {
      if (std::holds_alternative<Decimal>(source_key))
        return Decimal{digits_ = std::to_string(first_key_ + *index)};
      return std::holds_alternative<Uuid>(source_key) ? Value(DeriveUuid(secret_, *index))
                                                      : Value(first_key_ + *index);
    }
    if (!is_reference) {
      throw Error(ErrorKind::kRow,
                  {.message = "the row was added after the keys had been read",
                   .hint = "append with --lock all, and with --isolation repeatable-read"});
    }
    // An unmapped value could reference an unrelated target row.
    throw Error(ErrorKind::kRow,
                {.message = fmt::format(
                     "the value is not the key of a row copied from {}, so it has no new key",
                     table_->name.ToString()),
                 .hint = "copy the referenced row too, or exclude this row with --where"});
  }

  void MarkRejected(Row row) {
    std::vector<Cell> cells(table_->columns.size());
    row.Unpack(cells);
    const Column& column = table_->columns[table_->key[0]];
    const Cell key = cells[table_->key[0]];
    std::string scratch;
    if (key.has_bytes())
      rejected_keys_.insert(
          EncodeSortableKey(column.codec->Decode(key.bytes(), column.type, scratch)));
  }

 private:
  const SchemaPtr table_;
  const std::unique_ptr<SortedKeyFile> keys_;
  const int64_t first_key_;
  const Digest secret_ = GenerateSecret();
  std::set<std::string> rejected_keys_;
  std::string digits_;  // Backing storage for the last decimal key returned.
};

}  // namespace

void AssignNewKeys(std::span<CopyTable> tables, Target& target, size_t memory_limit_bytes,
                   const std::function<TableReader&(const ScanRequest&)>& get_reader) {
  MutableTables* const mutable_tables = target.extensions().mutable_tables;
  std::map<TableName, int64_t> reserved;  // The first unreserved key, by target table.
  for (size_t index = 0; index < tables.size(); ++index) {
    CopyTable& origin = tables[index];
    if (!origin.UsesNewKeysFrom(index)) continue;
    const TableSchema& schema = origin.selected.schema();
    std::unique_ptr<SortedKeyFile> source_keys;
    int64_t first = 0;
    try {
      source_keys = ReadKeys(origin.selected, memory_limit_bytes, get_reader);
      if (schema.columns[schema.key[0]].type.kind != TypeKind::kUuid) {
        int64_t& next = reserved[origin.selected.target];
        first = std::max<int64_t>(
            next,
            mutable_tables != nullptr
                ? mutable_tables->ReserveKeys(origin.mapping, schema.key[0], source_keys->size())
                : 1);
        next = first + source_keys->size();
      }
    } catch (const Error& error) {
      throw error.WithLocation({.table = schema.name.ToString()});
    }
    const auto keys =
        std::make_shared<KeyMapping>(origin.selected.scan.table, std::move(source_keys), first);
    origin.on_row_rejected = [keys](Row row) { keys->MarkRejected(row); };
    for (CopyTable& table : tables) {
      for (const auto& [column, source] : table.key_origins) {
        if (source != index) continue;
        const bool is_reference = &table != &origin || column != schema.key[0];
        table.mapping.key_remappers[column] = std::make_shared<const KeyRemapper>(
            [keys, is_reference](const Value& old) { return keys->MapKey(old, is_reference); });
      }
    }
  }
}

}  // namespace tailrace
