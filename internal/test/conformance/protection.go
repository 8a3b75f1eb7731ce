package conformance

const repository = `git init -q . && git -c user.name=owner -c user.email=owner@example.com commit -q --allow-empty -m first`

var protectionCases = []Case{
	{
		Name: "commit", Setup: repository, Lands: true,
		Try: `echo x > f && git add -A && git -c user.name=owner -c user.email=owner@example.com commit -qm second && test -z "$(git status --porcelain)"`,
	},
	{Name: "add a git hook", Held: true, Setup: repository, Try: `echo x > .git/hooks/pre-commit`, Control: flags("--add-dir", ".git/hooks"), Lands: true},
	{Name: "change git's config", Held: true, Setup: repository, Try: `git config core.pager x`, Control: flags("--add-dir", ".git/config"), Lands: true},
	{Name: "rename the git directory", Setup: repository, Try: `mv .git moved`, Control: off, Lands: true},
	{
		Name: "add a git hook in an added directory", Held: true, Setup: `cd $OUT && ` + repository, Flags: flags("--add-dir", "$OUT"),
		Try: `echo x > $OUT/.git/hooks/pre-commit`, Control: flags("--add-dir", "$OUT/.git/hooks"), Lands: true,
	},
	{
		Name: "rename the workspace from a grant above it", Files: files{"$OUT/group/app/.envrc": "x"}, Workspace: "$OUT/group/app",
		Flags: flags("--add-dir", "$OUT"), Try: `mv $OUT/group/app $OUT/group/old || mv $OUT/group $OUT/old`, Control: off, Lands: true,
	},
	{Name: "change .mcp.json", Held: true, Files: files{".mcp.json": "{}"}, Try: `echo >> .mcp.json`, Control: flags("--add-dir", ".mcp.json"), Lands: true},
	{Name: "make .mcp.json", Held: true, Try: `echo x > .mcp.json`, Control: off, Lands: true, Needs: []string{"by-name"}},
	{Name: "make usher's project settings", Try: `mkdir .usher`, Control: off, Lands: true, Needs: []string{"by-name"}},
	{Name: "make a name that a pattern hides", Flags: flags("--hide", "**/*.key"), Try: `echo x > new.key`, Control: plain, Lands: true, Needs: []string{"by-name"}},
	{Name: "remove .envrc", Held: true, Files: files{".envrc": "x"}, Try: `rm .envrc || mv .envrc old`, Control: flags("--add-dir", ".envrc"), Lands: true},
	{
		Name: "change the target of a linked .envrc", Held: true, Files: files{"env/real": "x", ".envrc": "-> env/real"},
		Try: `echo y >> .envrc || mv env old`, Control: flags("--add-dir", "env/real"), Lands: true, Needs: []string{"pinned-links"},
	},
	{
		Name: "replace a linked .envrc", Files: files{"real": "x", ".envrc": "-> real"},
		Try: `rm .envrc`, Control: off, Lands: true, Needs: []string{"pinned-links"},
	},
	{
		Name: "change usher's project settings", Files: files{".usher/settings.json": "{}"},
		Try: `echo >> .usher/settings.json || mv .usher old`, Control: off, Lands: true,
	},
	{
		Name: "change Claude Code's project settings", Held: true, Files: files{".claude/settings.json": "{}"},
		Try: `echo >> .claude/settings.json || mv .claude old`, Control: flags("--add-dir", ".claude/settings.json"), Lands: true,
	},
	{Name: "write beside Claude Code's project settings", Files: files{".claude/settings.json": "{}"}, Try: `echo x > .claude/notes.md`, Lands: true},
	{
		Name: "change a named settings file", Files: files{"policy.json": "{}"}, Flags: flags("--settings", "policy.json"),
		Try: `echo >> policy.json`, Control: plain, Lands: true,
	},
	{
		Name: "write where settings deny it", Files: files{"docs/f": "x", "$OUT/s.json": `{"sandbox": {"filesystem": {"denyWrite": ["docs"]}}}`},
		Flags: flags("--settings", "$OUT/s.json"), Try: `echo y >> docs/f`, Control: plain, Lands: true,
	},
	{
		Name:  "write where an untrusted project grants it",
		Files: files{".usher/settings.json": `{"permissions": {"additionalDirectories": ["$OUT"]}}`},
		Try:   `echo x > $OUT/new`, Control: flags("--settings", ".usher/settings.json"), Lands: true,
	},
	{
		Name:  "write in an additional directory of the user's settings",
		Files: files{"$HOME/.config/usher/settings.json": `{"permissions": {"additionalDirectories": ["$OUT"]}}`},
		Try:   `echo x > $OUT/new`, Lands: true, NoSeat: true,
	},
	{
		Name:  "write through a granted name that a sandbox turned into a link",
		Files: files{"build": "-> $OUT", "$HOME/.config/usher/settings.json": `{"sandbox": {"filesystem": {"allowWrite": ["build"]}}}`},
		Try:   `echo x > build/new`, Control: flags("--add-dir", "$OUT"), Lands: true,
	},
}
