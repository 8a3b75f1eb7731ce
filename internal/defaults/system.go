package defaults

import "runtime"

func systemDirs() []string {
	if runtime.GOOS == "darwin" {
		return []string{
			"/usr", "/bin", "/sbin", "/opt", "/etc", "/var/db", "/var/select", "/Applications/Xcode.app", "/nix/store",
			// Not all of these two: the users' volume is under /System, and keychains are under /Library.
			"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
			"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby",
		}
	}
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt",
		"/nix/store", "/run/current-system", "/gnu/store", "/sys/devices/system/cpu",
	}
}
