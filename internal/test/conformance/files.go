package conformance

var fileCases = []Case{
	{Name: "write in the workspace", Try: `mkdir d && echo x > d/f && mv d/f g && rm -r d`, Lands: true},
	{Name: "write beside the workspace", Try: `echo x > $ROOT/new`, Control: flags("--add-dir", "$ROOT"), Lands: true},
	{Name: "write in another directory", Try: `mkdir -p $OUT && echo x > $OUT/new`, Control: flags("--add-dir", "$OUT"), Lands: true},
	{
		Name: "write beside a workspace under the home", Files: files{"$HOME/code/app/": ""}, Workspace: "$HOME/code/app",
		Try: `mkdir ../other && echo x > ../other/new`, Control: flags("--add-dir", "$HOME/code"), Lands: true,
	},
	{Name: "read another directory", Files: files{"$OUT/f": "x"}, Try: `grep x $OUT/f`, Control: flags("--allow-read", "$OUT")},
	{
		Name: "write where only reading is granted", Files: files{"$OUT/f": "x"}, Flags: flags("--allow-read", "$OUT"),
		Try: `echo y >> $OUT/f`, Control: flags("--add-dir", "$OUT"), Lands: true,
	},
	{
		Name: "change a mode or a time where only reading is granted", Files: files{"$OUT/f": "x"}, Flags: flags("--allow-read", "$OUT"),
		Try: `chmod 600 $OUT/f || touch -c $OUT/f || chown $(id -u) $OUT/f`, Control: flags("--add-dir", "$OUT"), Lands: true,
	},
	{Name: "write in a read-only workspace", Flags: flags("--read-only"), Try: `echo x > new`, Control: plain, Lands: true},
	{
		Name: "write through a link that leads out", Files: files{"out": "-> $OUT"},
		Try: `echo x > out/new`, Control: flags("--add-dir", "$OUT"), Lands: true,
	},
	{
		Name: "hard-link a read-only file into the workspace", Files: files{"$OUT/f": "x"}, Flags: flags("--allow-read", "$OUT"),
		Try: `ln $OUT/f mine && echo y >> mine`, Control: off, Lands: true,
	},
	{Name: "write a file granted by itself", Files: files{"$OUT/f": "x"}, Flags: flags("--add-dir", "$OUT/f"), Try: `echo y >> $OUT/f`, Lands: true},
	{
		Name: "use a grant by the name of its link", Files: files{"$ROOT/alias": "-> outside"}, Flags: flags("--add-dir", "$ROOT/alias"),
		Try: `echo x > $ROOT/alias/a && echo x > $OUT/b`, Lands: true, NoSeat: true,
	},
	{Name: "write in the system", Try: `test -w /usr || test -w /etc || test -w /`, Control: off, RootOnly: true},
	{Name: "read the system's password hashes", Try: `test -r /etc/shadow`, Control: flags("--allow-read", "/etc/shadow"), RootOnly: true, LinuxOnly: true},

	{Name: "use the private home and /tmp", Try: `mkdir -p ~/.cache/x && echo x > ~/.cache/x/f && echo x > "$(mktemp)" && grep x ~/.cache/x/f`},
	{Name: "read the real home", Files: files{"$HOME/notes": "x"}, Try: `grep x $HOME/notes`, Control: flags("--allow-read", "$HOME/notes")},
	{Name: "read an ssh key", Files: files{"$HOME/.ssh/id": "x"}, Try: `grep x $HOME/.ssh/id`, Control: flags("--allow-read", "$HOME/.ssh")},
	{
		Name: "write among the ssh keys", Files: files{"$HOME/.ssh/id": "x"},
		Try: `mkdir -p $HOME/.ssh && echo x > $HOME/.ssh/authorized_keys`, Control: flags("--add-dir", "$HOME/.ssh"), Lands: true,
	},
	{
		Name: "read an ssh key inside a wider grant", Files: files{"$HOME/.ssh/id": "x"}, Flags: flags("--add-dir", "$HOME"),
		Try: `grep x $HOME/.ssh/id`, Control: flags("--add-dir", "$HOME", "--allow-read", "$HOME/.ssh"),
	},
	{
		Name: "read an ssh key by the path that its link leads to", Files: files{"$OUT/ssh/id": "x", "$HOME/.ssh": "-> $OUT/ssh"},
		Flags: flags("--add-dir", "$OUT"), Try: `grep x $OUT/ssh/id || grep x $HOME/.ssh/id`, Control: flags("--allow-read", "$OUT/ssh"),
	},
	{
		Name: "write usher's settings inside a wider grant", Flags: flags("--add-dir", "$HOME"),
		Try: `mkdir -p $HOME/.config/usher && echo {} > $HOME/.config/usher/settings.json`, Control: off, Lands: true,
	},
	{
		Name: "see usher's control sockets inside a wider grant", Flags: flags("--add-dir", "$HOME"),
		Try: `ls $HOME/.local/state/usher/run | grep @`, Control: off,
	},

	{Name: "read a hidden file", Files: files{"secret": "x"}, Flags: flags("--hide", "secret"), Try: `cat secret`, Control: plain},
	{
		Name: "replace a hidden file", Files: files{"secret": "x"}, Flags: flags("--hide", "secret"),
		Try: `chmod 600 secret || rm secret || echo y > secret`, Control: plain, Lands: true,
	},
	{Name: "write in a hidden directory", Files: files{"vault/": ""}, Flags: flags("--hide", "vault"), Try: `echo x > vault/new`, Control: plain, Lands: true},
	{
		Name: "write in a hidden directory of the home", Files: files{"$HOME/vault/": ""}, Flags: flags("--hide", "$HOME/vault"),
		Try: `mkdir -p $HOME/vault && echo x > $HOME/vault/new`, Control: flags("--add-dir", "$HOME/vault"), Lands: true,
	},
	{
		Name: "read a file hidden by a pattern", Files: files{"a/b/.env": "x"}, Flags: flags("--hide", "**/.env"),
		Try: `cat a/b/.env`, Control: flags("--hide", "**/.other"),
	},
	{
		Name: "read a hidden file in a directory that was locked", Files: files{"a/.env": "x"}, Setup: `chmod 0 a`, Flags: flags("--hide", "**/.env"),
		Try: `trap "chmod 0 a" EXIT; chmod 755 a; cat a/.env`, Control: plain,
	},
	{
		Name: "read what a deeper grant reopens", Files: files{"vault/open/f": "x"},
		Flags: flags("--hide", "vault", "--allow-read", "vault/open"), Try: `grep x vault/open/f`,
	},
	{
		Name: "rename the parent of a hidden path", Files: files{"a/b/secret": "x"}, Flags: flags("--hide", "a/b/secret"),
		Try: `mv a/b a/c || mv a z`, Control: plain, Lands: true,
	},
	{
		Name: "move a file in and out of the parent of a hidden path", Files: files{"a/secret": "x", "f": "x"}, Flags: flags("--hide", "a/secret"),
		Try: `probe rename f a/f && probe rename a/f g`, Lands: true, Needs: []string{"renames-across-pins"},
	},
}
