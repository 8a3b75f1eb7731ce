package up_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/sys/tail"
	"github.com/usher/usher/internal/test/kit"
)

// A browser is one tab of headless Chromium.
type browser struct {
	t       *testing.T
	ctx     context.Context
	console tail.Buffer // script errors, and what the content policy blocked
}

func newBrowser(t *testing.T) *browser {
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
	b := &browser{t: t, ctx: ctx, console: tail.Buffer{Limit: 1 << 20}}
	b.do(chromedp.EmulateViewport(1200, 760))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			// A refused form is shown with its 4xx status, which Chromium reports.
			if err == nil && (message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException) && !regexp.MustCompile("status of (400|409)").MatchString(message.Text) {
				fmt.Fprintln(&b.console, message.Text)
			}
		}
	}()
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// follow clicks on something that loads another page.
func (b *browser) follow(selector string) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(selector))); err != nil {
		b.t.Fatal(err)
	}
}

// fill replaces a field's text by typing.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.eval("document.querySelector(%q).value = ''", selector)
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// see waits, without reloading, until an element shows some text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	seen := false
	defer func() {
		if !seen {
			b.t.Log("the page shows:\n" + b.eval("document.body.innerText"))
		}
	}()
	kit.Eventually(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
		seen = b.eval("[...document.querySelectorAll(%q)].some((e) => e.innerText.includes(%q))", selector, text) == "true"
		return seen
	})
}

// look checks that the page fits a phone. If testdata/screenshots
// exists, it also saves the page there: wide and narrow, light and dark.
func (b *browser) look(name string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(390, 780, chromedp.EmulateScale(2)))
	const overflowing = "[...document.querySelectorAll('html, main, .page, .chat, .card, .bar')].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.tagName + '.' + e.className)"
	if wide := b.eval(overflowing); wide != "" {
		b.t.Errorf("the %s page is too wide for a phone: %s", name, wide)
	}
	b.save(name + "-phone")
	b.do(chromedp.EmulateViewport(1200, 760, chromedp.EmulateScale(1.5)))
	b.save(name)
}

func (b *browser) save(name string) {
	const dir = "testdata/screenshots"
	if _, err := os.Stat(dir); err != nil {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		must(b.t, err)
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), png, 0o644))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
