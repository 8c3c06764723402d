#pragma once

#include <string_view>

#include "model/types/type.h"

// The types of a feed's columns.
namespace tailrace::formats {

// Returns `type` with a generated native name. Type names from a feed are never written into SQL.
Type MakeNamedType(Type type);
Type MakeArrayType(const Type& element);

// The type of an undeclared column that has had only NULLs. It is created as text.
const Type& GetUnknownType();
inline bool IsUnknown(const Type& type) { return type.native == GetUnknownType().native; }

// The type of an undeclared number column that has had only integers.
const Type& GetUndeclaredIntegerType();

// Returns a type that is unlikely to need widening, for a target that cannot alter types.
Type WidenForFixedTypes(const Type& type);

// Returns a type that can represent, and parse the text of, the values of `left` and `right`.
Type GetCommonSupertype(const Type& left, const Type& right);

// Both return text for an unknown type name.
Type ParseMysqlType(std::string_view declared);
Type ParsePostgresType(std::string_view declared);

// Parses a serialized Type that tailrace wrote into an event. Throws a row Error.
Type ParseStoredType(std::string_view json);

}  // namespace tailrace::formats
