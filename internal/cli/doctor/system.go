package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

func (e *examination) system() {
	m, name := e.machine, runtime.GOOS+"/"+runtime.GOARCH
	if m.Kernel() == "" {
		e.add("system", OK, name, "")
		return
	}
	if older(m.Kernel(), 5, 12) {
		e.add("kernel", Warning, "Linux "+m.Kernel()+" lacks the mount calls that the native backend needs", "upgrade to Linux 5.12 or later, or install bubblewrap")
	} else {
		e.add("kernel", OK, "Linux "+m.Kernel()+" on "+runtime.GOARCH, "")
	}
	if strings.Contains(m.Sysctl("kernel.seccomp.actions_avail"), "kill_process") {
		e.add("seccomp", OK, "system calls can be filtered", "")
	} else {
		e.add("seccomp", Warning, "the kernel shows no support for system call filters", "boot Linux 4.14 or later, built with CONFIG_SECCOMP_FILTER")
	}
	if err := sandbox.TryGate(); err != nil {
		e.add("gate", Info, "missing paths and patterns are only watched, and no file is held: "+err.Error(), "")
	} else {
		e.add("gate", OK, "rules hold by name, and writes to protected files are held", "")
	}
	if m.InSandbox() {
		e.add("sandbox", Info, "this is the inside of a usher sandbox", "")
	}
	if m.InContainer() {
		e.add("container", Info, "this is the inside of a container", "")
	}
	if m.WSL() == 2 {
		e.add("wsl", Info, "this is WSL 2, where Windows reaches a drive's files under other names too", "keep workspaces in the Linux file system, not under /mnt")
	}
}

// older reports whether a version that begins major.minor is below the given one.
func older(version string, major, minor int) bool {
	var got [2]int
	_, err := fmt.Sscanf(version, "%d.%d", &got[0], &got[1])
	return err == nil && slices.Compare(got[:], []int{major, minor}) < 0
}

func (e *examination) backends() {
	machine := false // stops one of them
	for _, name := range sandbox.Backends() {
		fix, err := sandbox.TryBackend(name, e.env)
		switch {
		case err == nil:
			e.working(name)
			e.Backend = cmp.Or(e.Backend, name)
		case e.Backend != "": // a fallback that is not needed
			e.add(name, Info, err.Error(), fix)
		default:
			e.add(name, Warning, err.Error(), fix)
			machine = machine || fix == ""
		}
	}
	if e.Backend == "" {
		e.namespaces(Failed, machine)
	} else if machine && e.Backend != "native" {
		e.namespaces(Warning, machine)
	}
}

func (e *examination) working(name string) {
	detail, fix := "made a jail", ""
	if name == "bwrap" {
		version := e.bubblewrapVersion()
		detail += " with bubblewrap " + version
		if older(version, 0, 12) {
			fix = "upgrade to bubblewrap 0.12"
			detail += ", which a running sandbox could race into creating an empty file outside"
		}
	}
	e.add(name, OK, detail, fix)
	e.Findings[len(e.Findings)-1].Gaps = sandbox.Gaps(name)
}

func (e *examination) bubblewrapVersion() string {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	program, _ := sandbox.Bubblewrap(e.env) // it has just worked
	out, _ := exec.CommandContext(ctx, program, "--version").Output()
	return strings.TrimSpace(strings.TrimPrefix(string(out), "bubblewrap"))
}

// namespaces explains why a backend failed, when the cause lies with the machine.
func (e *examination) namespaces(status Status, machine bool) {
	obstacle, found := e.machine.Obstacle()
	switch {
	case len(sandbox.Backends()) == 0:
		e.add("confinement", status, "usher has no backend for "+runtime.GOOS, "run it on Linux or macOS")
	case machine && found:
		if obstacle.AppArmor {
			var err error
			if e.AppArmorProfile, err = AppArmorProfile(); err != nil {
				obstacle.Fix = err.Error()
			}
		}
		e.add("namespaces", status, obstacle.Cause, obstacle.Fix)
	case status == Failed && machine:
		e.add("confinement", status, "no backend works, and the machine shows no known reason",
			"run usher outside any other sandbox or hardened service, and look for a denial in: sudo dmesg")
	case status == Failed:
		e.add("confinement", status, "no backend works", "apply a fix above")
	}
}

func (e *examination) limits() {
	for _, resource := range []policy.Resource{policy.Processes, policy.Memory} {
		if means, err := sandbox.TryLimit(resource); err != nil {
			detail, fix := splitFix(err.Error())
			e.add(string(resource), Info, "--max-"+string(resource)+" would be refused: "+detail, fix)
		} else {
			e.add(string(resource), OK, "enforced by "+means, "")
		}
	}
}

// splitFix parts one of usher's messages into its cause and its next step.
func splitFix(text string) (cause, fix string) {
	if at := strings.LastIndex(text, "; "); at >= 0 {
		return text[:at], text[at+2:]
	}
	return text, ""
}
