// Package browser drives headless Chromium.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/sys/tail"
	"github.com/usher/usher/internal/test/kit"
)

// A Tab is one tab of headless Chromium.
type Tab struct {
	t       *testing.T
	Ctx     context.Context
	Console tail.Buffer // script errors, and what the content policy blocked
}

// Open starts a browser, which ends with the test.
func Open(t *testing.T) *Tab {
	var path string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
		}
	}
	if path == "" {
		kit.Unavailable(t, "Chromium is not installed; run scripts/install-tools")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &Tab{t: t, Ctx: ctx, Console: tail.Buffer{Limit: 1 << 20}}
	b.Do(chromedp.EmulateViewport(1200, 760))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			// A refused form is shown with its 4xx status, which Chromium reports.
			if err == nil && (message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException) && !regexp.MustCompile("status of (400|409)").MatchString(message.Text) {
				fmt.Fprintln(&b.Console, message.Text)
			}
		}
	}()
	return b
}

// Do takes some steps.
func (b *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.Ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// Follow clicks on something that loads another page.
func (b *Tab) Follow(selector string) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.Ctx, chromedp.Click(chromedp.CSS(selector))); err != nil {
		b.t.Fatal(err)
	}
}

// Fill replaces a field's text by typing.
func (b *Tab) Fill(selector, text string) {
	b.t.Helper()
	b.Eval("document.querySelector(%q).value = ''", selector)
	b.Do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// Eval returns the value of an expression, as text.
func (b *Tab) Eval(format string, args ...any) string {
	b.t.Helper()
	result, err := chromedp.Run(b.Ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// See waits, without reloading, until an element shows some text.
func (b *Tab) See(selector, text string) {
	b.t.Helper()
	seen := false
	defer func() {
		if !seen {
			b.t.Log("the page shows:\n" + b.Eval("document.body.innerText"))
		}
	}()
	kit.Eventually(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
		seen = b.Eval("[...document.querySelectorAll(%q)].some((e) => e.innerText?.replaceAll('\\u00a0', ' ').includes(%q))", selector, text) == "true"
		return seen
	})
}
