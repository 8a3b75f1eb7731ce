package markdown_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/usher/usher/internal/hub/markdown"
)

// elements returns what a browser would make of some markup.
func elements(t *testing.T, markup string) (all []*html.Node) {
	root, err := html.Parse(strings.NewReader(markup))
	if err != nil {
		t.Skip("it is nested deeper than the parser goes")
	}
	for n := range root.Descendants() {
		if n.Type == html.ElementNode {
			all = append(all, n)
		}
	}
	return all
}

func textOf(n *html.Node) string {
	var text strings.Builder
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			text.WriteString(d.Data)
		}
	}
	return text.String()
}

func TestAMessageRendersAsCommonMarkWithTables(t *testing.T) {
	for message, want := range map[string]string{
		"## Plan":                           "<h2>Plan</h2>",
		"| a | b |\n|---|--:|\n| 1 | 2 |":   `<td align="right">2</td>`,
		"1. one\n   - two":                  "<ul>\n<li>two</li>",
		"- [x] done":                        `checked=""`,
		"one\ntwo":                          "one<br>\ntwo",
		"~~old~~ **new**":                   "<del>old</del> <strong>new</strong>",
		"<div>\n*hi*\n</div>":               "&lt;div&gt;<br>\n<em>hi</em>",
		"Vec<String>":                       "Vec&lt;String&gt;",
		"see https://example.com/a_b.":      `<a href="https://example.com/a_b" title="https://example.com/a_b" target="_blank" rel="noopener noreferrer nofollow">https://example.com/a_b</a>.`,
		"![plot](https://example.com/p)":    `nofollow">plot</a>`,
		"[main.go](src/main.go)":            `<span class="dead-link" title="src/main.go">main.go</span>`,
		"@bob.smith.":                       `<span class="mention">@bob.smith</span>.`,
		"[[upload:1.md|*a*.md|6|document]]": `#file"/></svg>*a*.md <span class="muted">6 B</span></a>`,
		"[[upload:../x|y|1|z]]":             "<p>[[upload:../x|y|1|z]]</p>",
		"```go\nfunc f() { return \"//\" } // x\n```": `<span class="keyword">func</span> <span class="name">f</span>() { <span class="keyword">return</span> ` +
			`<span class="string">&#34;//&#34;</span> } <span class="comment">// x`,
		"```diff\n-a\n+b\n```":             "<span class=\"removed\">-a\n</span><span class=\"added\">+b\n</span>",
		"```rust\nfn f<'a>(x: &'a T)\n```": `f&lt;&#39;a&gt;(x: &amp;&#39;a T)`,
		"```sh\necho $# it's\n```":         "echo</span> $# it&#39;s",
	} {
		if got := string(markdown.HTML(message)); !strings.Contains(got, want) {
			t.Errorf("%q gave\n%s\nwhich lacks\n%s", message, got, want)
		}
	}
}

func TestCodeIsKeptExactly(t *testing.T) {
	const code = "\n\tif a < b && c { // ``` &amp; \"é\r\n  `raw` @alpha  \n\n"
	for _, fence := range []string{"````", "~~~"} {
		for _, language := range []string{"", "go", "python", "diff", "html", "unknown"} {
			var blocks []string
			for _, n := range elements(t, string(markdown.HTML("Before\n"+fence+language+"\n"+code+fence+"\nAfter"))) {
				if n.Data == "pre" {
					blocks = append(blocks, textOf(n))
				}
			}
			if !slices.Equal(blocks, []string{code}) {
				t.Errorf("%s%s gave the blocks %q", fence, language, blocks)
			}
		}
	}
}

func TestWhatCountsAsAMention(t *testing.T) {
	for message, want := range map[string]string{
		"@Alpha, and @beta: @alpha":            "alpha beta",
		"@bob.smith and @bob_smith.":           "bob.smith bob_smith",
		"_@alpha_ **@beta** (@gamma)...":       "alpha beta gamma",
		"@alpha...well":                        "alpha",
		"@team/eps/@x":                         "team/eps x",
		"> @alpha\n\n- @beta\n\n# @gamma":      "alpha beta gamma",
		"| who |\n|---|\n| @alpha |":           "alpha",
		"<div>\n@alpha":                        "alpha",
		"me@example.com https://x.example/@me": "",
		"`@alpha` \\@beta @ @.":                "",
		"```\n@alpha\n```\n~~~\n@beta\n~~~":    "",
		"text\n\n    @alpha":                   "",
		"[[upload:1|@alpha|1|document]]":       "",
	} {
		if got := strings.Join(markdown.Mentions(message, 10), " "); got != want {
			t.Errorf("%q mentions %q, want %q", message, got, want)
		}
	}
}

func TestAMessageThatWouldMultiplyIsShownPlainly(t *testing.T) {
	for name, message := range map[string]string{
		"quotes":     strings.Repeat(">", 60_000),
		"lists":      strings.Repeat("- ", 30_000) + "x",
		"table":      strings.Repeat("|a", 8000) + "\n" + strings.Repeat("|-", 8000) + "\n" + strings.Repeat("x\n", 15_000),
		"references": "[a]: https://example.com/" + strings.Repeat("x", 30_000) + "\n\n" + strings.Repeat("[a] ", 8000),
	} {
		message += "\n\n@alpha"
		got := string(markdown.HTML(message))
		if len(got) > 5*len(message) || !strings.Contains(got, "@alpha") || len(markdown.Mentions(message, 10)) != 1 {
			t.Errorf("%s: %d bytes gave %d: %.100s", name, len(message), len(got), got)
		}
	}
}

func FuzzHTML(f *testing.F) {
	for _, seed := range []string{
		"<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "[a](javascript:alert(1))", "[a](JaVa&#83;cript:x)", "<javascript:x>", "![a](data:image/png;x)",
		`[a](https://x.example/"onclick="x)`, "[a](//x.example)", "[a](/logout)", "[a](http:/logout)", "```\"><b>\nx\n```", `[[upload:"onclick="x|<b>|1|z]]`, "[[upload:..|b|1|c]]", "# a {onclick=x}",
	} {
		f.Add(seed)
	}
	const allowed = " html head body p br hr h1 h2 h3 h4 h5 h6 em strong del code pre blockquote ul ol li input table thead tbody tr th td a span figure figcaption button svg use "
	const attributes = " class href title target rel align start type checked disabled data-copy aria-label aria-hidden "
	f.Fuzz(func(t *testing.T, message string) {
		for _, n := range elements(t, string(markdown.HTML(message))) {
			if !strings.Contains(allowed, " "+n.Data+" ") {
				t.Fatalf("%q made the element %s", message, n.Data)
			}
			for _, a := range n.Attr {
				leadsTo := func(prefix string) bool { return strings.HasPrefix(a.Val, prefix) }
				safe := slices.ContainsFunc([]string{"http://", "https://", "mailto:", "/files/", "/static/icons.svg#"}, leadsTo) && !leadsTo("/files/.")
				if !strings.Contains(attributes, " "+a.Key+" ") || a.Key == "href" && !safe {
					t.Fatalf("%q made %s=%q", message, a.Key, a.Val)
				}
			}
		}
	})
}

func FuzzHighlight(f *testing.F) {
	for _, language := range []string{"go", "py", "rust", "sh", "sql", "yaml", "html", "diff"} {
		f.Add(language, "a: 'é' \"b\\\" /* <!-- # 1.5 `\r\n+ '''\\")
	}
	f.Fuzz(func(t *testing.T, language, code string) {
		if strings.ToValidUTF8(strings.ReplaceAll(code, "\x00", ""), "") != code {
			return // no message holds these
		}
		if got := textOf(elements(t, "<pre><code>"+string(markdown.Highlight(language, code)))[0]); got != code {
			t.Fatalf("%q became %q", code, got)
		}
	})
}
