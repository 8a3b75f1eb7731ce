package jail

// A Feature is something that the native backend does and another may not.
type Feature string

// The features. Their names appear in JSON output and in the confinement table.
const (
	LiveGrants       Feature = "live-grants"       // a change of directories reaches running commands
	LastingCovers    Feature = "lasting-covers"    // they lose no deny when its file is replaced from outside
	PinnedLinks      Feature = "pinned-links"      // a link on a denied path cannot be replaced
	LastingLoopback  Feature = "lasting-loopback"  // a server stays within reach across such changes
	LowPorts         Feature = "low-ports"         // ports below 1024 can be forwarded
	PrivateLoopback  Feature = "private-loopback"  // the jail has a network of its own
	PrivateProcesses Feature = "private-processes" // only its own processes exist, and all end with it
	PrivatePaths     Feature = "private-paths"     // the private home and /tmp are at their usual paths
	ProxyOnly        Feature = "proxy-only"        // no system service makes connections for a command
	HiddenNames      Feature = "hidden-names"      // nothing can be learnt of a path that is not granted
	LivePrograms     Feature = "live-programs"     // running commands can run programs in an added directory
	Servers          Feature = "servers"           // commands can serve each other
	ByName           Feature = "by-name"           // a deny holds for a file that does not exist yet
	HeldFiles        Feature = "held-files"        // a write to a protected file goes to a private copy
	Limits           Feature = "limits"            // processes and memory can be bounded
)

// A Gap is a feature that a backend lacks.
type Gap struct {
	Feature Feature `json:"feature"`
	Instead string  `json:"instead"` // what happens in its place
}
