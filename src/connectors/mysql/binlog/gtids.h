#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tailrace::mysql {

struct Gtid {
  std::string origin;  // MySQL: UUID or UUID:TAG. MariaDB: the domain.
  uint64_t number = 0;
  std::string server;  // MariaDB only.
};

// The transactions that precede a binlog position. MariaDB records only the last GTID of each
// domain.
class GtidSet {
 public:
  GtidSet() = default;
  // Parses the text format of MySQL or MariaDB.
  explicit GtidSet(std::string_view text);

  [[nodiscard]] bool empty() const { return origins_.empty(); }
  [[nodiscard]] bool Contains(const Gtid& gtid) const;
  [[nodiscard]] bool Includes(const GtidSet& other) const;
  [[nodiscard]] std::string ToString() const;
  void Add(const Gtid& gtid);

  // MySQL's binary form.
  [[nodiscard]] std::string Encode() const;
  void AddEncoded(std::string_view bytes);

 private:
  struct IntervalSet {
    // First number to last number. Intervals are disjoint and not adjacent.
    std::map<uint64_t, uint64_t> runs;
    std::string server;

    void Add(uint64_t first, uint64_t last);
    [[nodiscard]] bool Contains(uint64_t first, uint64_t last) const;
  };

  std::map<std::string, IntervalSet> origins_;
};

}  // namespace tailrace::mysql
