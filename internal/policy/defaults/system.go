package defaults

func systemDirs(goos string) []string {
	if goos == "darwin" {
		return []string{
			"/usr", "/bin", "/sbin", "/opt", "/etc", "/var/db", "/var/select", "/Applications/Xcode.app", "/nix/store",
			// Not all of these two: the users' volume is under /System, and keychains are under /Library.
			"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
			"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby",
			"/Library/Preferences", // Xcode's git and cc look here for the accepted licence
		}
	}
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt",
		"/nix/store", "/run/current-system", "/gnu/store", "/sys/devices/system/cpu",
	}
}
