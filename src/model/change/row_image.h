#pragma once

#include <string>

#include "model/change/batch.h"
#include "model/schema/table_schema.h"
#include "model/state/reject.h"

// Conversion between rows and text images, which can be decoded without the source.
namespace tailrace {

// Returns the cell's value in the encoding of GetTextCodec().
std::string FormatCellAsText(const Column& column, Cell cell);

// Returns an empty image for a null row.
TextRowImage MakeTextImage(const TableSchema& schema, Row row);
Row PackTextImage(const TableSchema& schema, const TextRowImage& image, Arena& arena);

// Returns the schema of the rows that PackTextImage() makes.
SchemaPtr MakeTextSchema(const TableSchema& schema);

// Identifies the change's row in a message.
std::string FormatRowKey(const TableSchema& schema, const Change& change);

}  // namespace tailrace
