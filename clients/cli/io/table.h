#ifndef INFERRY_CLIENTS_CLI_IO_TABLE_H_
#define INFERRY_CLIENTS_CLI_IO_TABLE_H_

#include <string>
#include <utility>
#include <vector>

namespace inferry {

// Text in columns that are as wide as they need to be.
class Table {
 public:
  using Row = std::vector<std::string>;

  // `sides` gives each column's alignment: "l" or "r".
  Table(std::string sides, Row heading) : sides_(std::move(sides)) { Add(std::move(heading)); }

  void Add(Row row) { rows_.push_back(std::move(row)); }
  std::string ToString() const;

 private:
  std::string sides_;
  std::vector<Row> rows_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_TABLE_H_
