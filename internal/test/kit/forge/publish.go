package forge

import "github.com/usher/usher/internal/test/kit"

// Publish makes a world's workspace a checkout of a new private repository here,
// served over HTTPS, with the login in the user's credential helper.
func (f *Forge) Publish(w *kit.World, path string) {
	w.T.Helper()
	f.Create(path)
	address, certificate := Serve(w.T, f)
	authority := w.Write(w.Home+"/company.pem", certificate)
	w.Vars = append(w.Vars, "GIT_CONFIG_NOSYSTEM=1", "GIT_SSL_CAINFO="+authority, "SSL_CERT_FILE="+authority)
	w.Write(w.Home+"/.git-credentials", "https://"+User+":"+Token+"@"+address+"\n")
	w.Write(w.Home+"/.gitconfig", "[user]\nname = Operator\nemail = operator@example.com\n[credential]\nhelper = store\n")
	const script = `git init -qb main; git add -A; git commit -qm first; git remote add origin "$0"; git push -qu origin main`
	if r := w.Finish(w.Program("sh", "-ec", script, "https://"+address+"/"+path)); r.Code != 0 {
		w.T.Fatal(r.Stderr)
	}
}
