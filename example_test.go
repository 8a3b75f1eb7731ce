package usher_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/usher/usher"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratch makes a directory. It is not in /tmp, of which a sandbox has its own.
func scratch() string {
	dir, err := os.MkdirTemp("/var/tmp", "example-")
	check(err)
	return dir
}

func Example() {
	ctx := context.Background()
	workspace := scratch()
	defer os.RemoveAll(workspace)

	sb, err := usher.Open(ctx, usher.Options{Workspace: workspace})
	check(err)
	defer sb.Close()

	check(sb.Run(ctx, usher.Command{Args: []string{"sh", "-c", "echo hello >greeting && cat greeting"}, Stdout: os.Stdout}))

	err = sb.Run(ctx, usher.Command{Args: []string{"touch", "../beside-the-workspace"}})
	if exit, ok := errors.AsType[*usher.ExitError](err); ok {
		fmt.Println("refused, with status", exit.Code)
	}
	// Output:
	// hello
	// refused, with status 1
}

func ExampleSandbox_Grant() {
	ctx := context.Background()
	workspace, cache := scratch(), scratch()
	defer os.RemoveAll(workspace)
	defer os.RemoveAll(cache)
	sb, err := usher.Open(ctx, usher.Options{Workspace: workspace})
	check(err)
	defer sb.Close()

	write := usher.Command{Args: []string{"touch", cache + "/entry"}}
	fmt.Println("at first:", sb.Run(ctx, write))
	check(sb.Grant(ctx, usher.Write, cache))
	fmt.Println("granted:", sb.Run(ctx, write))
	check(sb.Revoke(ctx, usher.Write, cache))
	fmt.Println("revoked:", sb.Run(ctx, write))
	// Output:
	// at first: exit status 1
	// granted: <nil>
	// revoked: exit status 1
}

func ExampleSandbox_Explain() {
	ctx := context.Background()
	workspace := scratch()
	defer os.RemoveAll(workspace)
	sb, err := usher.Open(ctx, usher.Options{Workspace: workspace, AllowHosts: []string{"example.com:443"}})
	check(err)
	defer sb.Close()

	policy, err := sb.Explain(ctx)
	check(err)
	for _, rule := range policy.Rules {
		if rule.Kind == usher.Host {
			fmt.Println(rule.Target, "is", rule.Status, "and comes from", rule.Source)
		}
	}
	decision, err := sb.Why(ctx, usher.Host, "example.org:443")
	check(err)
	fmt.Println("example.org is allowed:", decision.Allowed)
	// Output:
	// example.com:443 is enforced and comes from --allow-host
	// example.org is allowed: false
}

func ExampleSandbox_Approve() {
	ctx := context.Background()
	workspace, lib := scratch(), scratch()
	defer os.RemoveAll(workspace)
	defer os.RemoveAll(lib)
	sb, err := usher.Open(ctx, usher.Options{
		Workspace: workspace,
		OnRequest: func(sb *usher.Sandbox, r usher.Request) {
			var err error
			if r.Kind == usher.Read {
				err = sb.Approve(ctx, r.ID, usher.Approval{})
			} else {
				err = sb.Deny(ctx, r.ID)
			}
			if err != nil {
				log.Print(err)
			}
		},
	})
	check(err)
	defer sb.Close()

	// Inside, usher add-dir asks and waits.
	fmt.Println("to read:", sb.Run(ctx, usher.Command{Args: []string{"usher", "add-dir", "--read-only", lib}}))
	fmt.Println("to write:", sb.Run(ctx, usher.Command{Args: []string{"usher", "add-dir", lib}}))
	// Output:
	// to read: <nil>
	// to write: exit status 1
}
