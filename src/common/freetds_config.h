#pragma once

#include <string>

// FreeTDS verifies a certificate only if freetds.conf names a `ca file`, which no connection
// string key can set. So tailrace supplies that file. This is not part of the SQL Server module,
// because a module may be loaded after threads have started.
namespace tailrace {

// Points $FREETDSCONF at an in-memory file with tailrace's sections, and the contents of the file
// that it named before. Must be called before any thread starts.
void InstallFreeTdsConfig();

// Returns the section for the ServerName key. Throws if InstallFreeTdsConfig() has failed.
std::string GetFreeTdsSection(bool verifies_certificate);

}  // namespace tailrace
