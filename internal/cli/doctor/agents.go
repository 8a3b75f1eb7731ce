package doctor

import (
	"context"
	"time"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/sandbox"
)

func (e *examination) agents(ctx context.Context) {
	for _, name := range agent.Names() {
		if a, err := agent.Lookup(name); err == nil && a.Command() != nil {
			e.agent(ctx, a)
		}
	}
}

func (e *examination) agent(ctx context.Context, a *agent.Adapter) {
	report := func(status Status, err error) {
		detail, fix := splitFix(err.Error())
		e.add(a.Name, status, detail, fix)
	}
	if err := a.Installed(e.env); err != nil {
		report(Info, err)
		return
	}
	if e.Backend == "" {
		e.add(a.Name, Info, "installed, but not asked for its version, as it could not be confined", "")
		return
	}
	output, err := e.askVersion(ctx, a)
	if err != nil {
		report(Warning, err)
		return
	}
	switch version, err := a.Version(output, true); {
	case err != nil:
		report(Warning, err)
	case version == a.Tested:
		e.add(a.Name, OK, version+", the tested version", "")
	default:
		e.add(a.Name, OK, version+", newer than the tested "+a.Tested, "")
	}
}

// askVersion runs the program confined: what is on PATH may be an agent's work.
func (e *examination) askVersion(ctx context.Context, a *agent.Adapter) (string, error) {
	sb, err := sandbox.Open(ctx, sandbox.Options{
		FrontEnd: "doctor", Bare: true, HomeKey: "doctor", Backend: e.Backend, Command: a.Command(), Environ: e.env,
	})
	if err != nil {
		return "", err
	}
	defer sb.Close()
	result, err := sb.Run(ctx, sandbox.Command{Argv: append(a.Command(), "--version"), Timeout: time.Minute}, 4096)
	if result.Code != 0 && len(result.Stdout) == 0 {
		return string(result.Stderr), err
	}
	return string(result.Stdout), err
}
