// Package platform finds out what about a Linux machine stands in the way of
// confinement, and how to change it. It only explains: whether a backend works
// is decided by trying.
package platform

import (
	"io/fs"
	"os"
	"strings"

	"github.com/usher/usher/internal/sys/dirs"
)

// A Machine is seen through its files and usher's variables.
type Machine struct {
	Root fs.FS
	Env  dirs.Environ
}

// This returns the machine that usher runs on.
func This(env dirs.Environ) Machine { return Machine{Root: os.DirFS("/"), Env: env} }

func (m Machine) read(name string) string {
	text, _ := fs.ReadFile(m.Root, name)
	return strings.TrimSpace(string(text))
}

func (m Machine) exists(name string) bool {
	_, err := fs.Stat(m.Root, name)
	return err == nil
}

// Sysctl returns a kernel setting, or "" if this kernel has no such.
func (m Machine) Sysctl(name string) string {
	return m.read("proc/sys/" + strings.ReplaceAll(name, ".", "/"))
}

// Kernel returns Linux's release, or "" on another system.
func (m Machine) Kernel() string { return m.Sysctl("kernel.osrelease") }

// InSandbox reports whether usher itself is confined by usher.
func (m Machine) InSandbox() bool { return m.Env.Get("USHER_SANDBOX") != "" || m.exists("dev/.usher") }

// InContainer reports whether a container's engine has left its mark.
func (m Machine) InContainer() bool {
	return m.exists(".dockerenv") || m.exists("run/.containerenv") || m.exists("run/systemd/container") ||
		m.Env.Get("container") != "" || m.Env.Get("KUBERNETES_SERVICE_HOST") != ""
}

// WSL returns the version of the Windows Subsystem for Linux, or 0 outside it.
func (m Machine) WSL() int {
	switch release := m.Kernel(); {
	case strings.HasSuffix(release, "-Microsoft"):
		return 1
	case strings.Contains(release, "microsoft"):
		return 2
	default:
		return 0
	}
}

// An Obstacle is a likely reason why no namespace can be made.
type Obstacle struct {
	Cause, Fix string
	AppArmor   bool // the fix is usher's AppArmor profile
}

// installProfile is the command that installs usher's AppArmor profile.
const installProfile = "usher doctor --apparmor-profile | sudo tee /etc/apparmor.d/usher && sudo apparmor_parser -r /etc/apparmor.d/usher"

// Obstacle returns the first one that the machine shows, if it shows any.
func (m Machine) Obstacle() (Obstacle, bool) {
	var o Obstacle
	switch {
	case m.InSandbox():
		o.Cause = "usher is already inside a sandbox, which confines it and allows no other"
		o.Fix = "run the command directly, or start usher outside the sandbox"
	case m.WSL() == 1:
		o.Cause = "WSL 1 has no user namespaces"
		o.Fix = "in Windows, run: wsl --set-version DISTRIBUTION 2"
	case m.Sysctl("user.max_user_namespaces") == "0":
		o.Cause = "user namespaces are turned off"
		o.Fix = "run: sudo sysctl user.max_user_namespaces=15000 (and keep it in /etc/sysctl.d)"
	case m.Sysctl("kernel.unprivileged_userns_clone") == "0":
		o.Cause = "only root may create user namespaces"
		o.Fix = "run: sudo sysctl kernel.unprivileged_userns_clone=1 (and keep it in /etc/sysctl.d)"
	case m.InContainer():
		o.Cause = "a container forbids nested namespaces by default"
		o.Fix = "start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined " +
			"(for Podman, --security-opt unmask=ALL), which loosens the container itself; or run usher outside it"
	case m.Sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		o.Cause = "AppArmor lets only programs with a profile use user namespaces"
		o.Fix, o.AppArmor = "install usher's profile: "+installProfile, true
	case m.Kernel() != "" && !m.exists("proc/self/ns/user"):
		o.Cause = "this kernel was built without user namespaces"
		o.Fix = "boot one that has CONFIG_USER_NS"
	}
	return o, o.Cause != ""
}
