// Package version says which Bivy this is.
package version

import "runtime/debug"

// version is set by the linker in release builds.
var version string

// String returns the release, or else the module version that Go recorded, or "dev".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
