#include "model/types/type.h"

namespace tailrace {
namespace {

bool IsNumber(TypeKind kind) {
  return kind == TypeKind::kInteger || kind == TypeKind::kFloat || kind == TypeKind::kDecimal;
}

bool IsDateOrTimestamp(TypeKind kind) {
  return kind == TypeKind::kDate || kind == TypeKind::kTimestamp || kind == TypeKind::kTimestampTz;
}

TypeCompatibility ClassifyByWidth(bool wide_enough) {
  return wide_enough ? TypeCompatibility::kAssignable : TypeCompatibility::kConvertible;
}

TypeCompatibility GetSameKindCompatibility(const Type& from, const Type& to) {
  const bool unbounded = to.size == 0;
  switch (to.kind) {
    case TypeKind::kInteger:
      return ClassifyByWidth(to.size >= from.size);
    case TypeKind::kFloat:
      return ClassifyByWidth(to.size == from.size);
    case TypeKind::kDecimal:
      return ClassifyByWidth(unbounded || (from.size != 0 && to.scale >= from.scale &&
                                           to.size - to.scale >= from.size - from.scale));
    case TypeKind::kText:
      return ClassifyByWidth((unbounded || (from.size != 0 && to.size >= from.size)) &&
                             (to.modifier != kPadded || from.modifier == kPadded));
    case TypeKind::kJson:
      return ClassifyByWidth(to.modifier.empty() || !from.modifier.empty());
    case TypeKind::kDate:
    case TypeKind::kTime:
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return ClassifyByWidth(to.scale >= from.scale &&
                             (from.modifier != kLenient || to.modifier == kLenient));
    case TypeKind::kInterval:
      if (to.modifier == kClock)
        return ClassifyByWidth(from.modifier == kClock && to.scale >= from.scale);
      return to.modifier.empty() || to.modifier == from.modifier ? TypeCompatibility::kAssignable
                                                                 : TypeCompatibility::kIncompatible;
    case TypeKind::kArray: {
      const TypeCompatibility elements = GetTypeCompatibility(*from.element, *to.element);
      return elements == TypeCompatibility::kAssignable ? ClassifyByWidth(unbounded) : elements;
    }
    case TypeKind::kOther:
      return to.engine == from.engine && to.modifier == from.modifier
                 ? TypeCompatibility::kAssignable
                 : TypeCompatibility::kIncompatible;
    default:
      return TypeCompatibility::kAssignable;
  }
}

}  // namespace

bool Type::operator==(const Type& other) const {
  return kind == other.kind && size == other.size && scale == other.scale &&
         modifier == other.modifier && (kind != TypeKind::kArray || *element == *other.element);
}

TypeCompatibility GetTypeCompatibility(const Type& from, const Type& to) {
  if (from.kind == to.kind) return GetSameKindCompatibility(from, to);
  // In a dynamically typed engine, one declared type may have been inferred as different kinds.
  if (from.portable && to.portable && from.engine == to.engine && from.native == to.native)
    return TypeCompatibility::kAssignable;
  const bool parsable =
      to.kind != TypeKind::kArray && to.kind != TypeKind::kOther &&
      (to.kind != TypeKind::kInterval || to.modifier.empty() || to.modifier == kClock);
  const bool convertible = to.kind == TypeKind::kText ||
                           (from.kind == TypeKind::kText && parsable) ||
                           (IsNumber(from.kind) && IsNumber(to.kind)) ||
                           (IsDateOrTimestamp(from.kind) && IsDateOrTimestamp(to.kind)) ||
                           (from.kind == TypeKind::kTime && to.modifier == kClock) ||
                           (from.modifier == kClock && to.kind == TypeKind::kTime) ||
                           (from.kind == TypeKind::kBool && to.kind == TypeKind::kInteger) ||
                           (from.kind == TypeKind::kInteger && to.kind == TypeKind::kBool);
  return convertible ? TypeCompatibility::kConvertible : TypeCompatibility::kIncompatible;
}

}  // namespace tailrace
