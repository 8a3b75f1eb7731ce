package defaults

import "runtime"

func systemDirs() []string {
	if runtime.GOOS == "darwin" {
		return []string{
			"/usr", "/bin", "/sbin", "/opt", "/etc", "/System", "/Library", "/var/db", "/var/select",
			"/Applications/Xcode.app", "/nix/store",
		}
	}
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt",
		"/nix/store", "/run/current-system", "/gnu/store", "/sys/devices/system/cpu",
	}
}
