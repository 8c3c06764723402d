#pragma once

#include <string>

// Lists of the registered connectors' URL and path forms, for the hints of usage errors.
namespace tailrace::app {

std::string FormatAllEndpointForms();
std::string FormatSyncSourceForms();
std::string FormatFeedForms();
std::string FormatLakeForms();

}  // namespace tailrace::app
