//go:build linux

package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
)

func bareRepo(t *testing.T) string {
	dir := t.TempDir()
	must(t, exec.Command("git", "init", "--bare", "--initial-branch=main", dir).Run())
	return dir
}

func newKey(t *testing.T) (*ecdsa.PrivateKey, ssh.Signer) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	return key, signer
}

const pushAndClone = "git push -q origin main; git clone -q $(git remote get-url origin) /tmp/copy; git -C /tmp/copy log --format=%s"

func TestGitReachesAnAllowedHTTPSRemote(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		key, _ := newKey(t)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: remote}, IPAddresses: []net.IP{net.ParseIP(remote)},
			NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
		}
		cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		must(t, err)
		server := unstarted(t, listen(t, "tcp", remote+":0"), &cgi.Handler{
			Path: installed(t, "git"), Args: []string{"http-backend"},
			Env: []string{"GIT_PROJECT_ROOT=" + bareRepo(t), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=owner"},
		})
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}}
		server.StartTLS()
		host := server.Listener.Addr().String()
		w.Vars = []string{"GIT_SSL_CAINFO=" + w.Write(w.Home+"/company.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))}

		w.outside(newRepo + "git remote add origin " + server.URL)
		w.contains(w.refused("git fetch"), "allow-host "+remote)
		w.equal(w.inside(pushAndClone, "--allow-host", host), "first")
		w.inside("git push -u origin main", "--allow-host", host)
		w.equal(w.outside("git config branch.main.remote"), "origin")
	})
}

func accept(l net.Listener, handle func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

// serveGit answers one SSH connection's fetch or push from the repository.
func serveGit(conn net.Conn, config *ssh.ServerConfig, repo string) {
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range channels {
		channel, requests, err := offer.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(request.Type == "exec", nil); request.Type != "exec" {
				continue
			}
			cmd := exec.Command("git", "upload-pack", repo)
			if bytes.Contains(request.Payload, []byte("receive-pack")) {
				cmd.Args[1] = "receive-pack"
			}
			stdin, _ := cmd.StdinPipe()
			go func() { _, _ = io.Copy(stdin, channel); stdin.Close() }()
			cmd.Stdout = channel
			_ = cmd.Run()
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(cmd.ProcessState.ExitCode())}))
			channel.Close()
		}
	}
}

// startAgent gives the world an SSH agent, and returns its socket and its key.
func startAgent(t *testing.T, w world) (string, ssh.PublicKey) {
	installed(t, "ssh")
	key, signer := newKey(t)
	keys, socket := agent.NewKeyring(), w.Outside+"/agent"
	must(t, keys.Add(agent.AddedKey{PrivateKey: key}))
	go accept(listen(t, "unix", socket), func(conn net.Conn) { _ = agent.ServeAgent(keys, conn) })
	w.Vars = append(w.Vars, "SSH_AUTH_SOCK="+socket)
	return socket, signer.PublicKey()
}

func TestGitReachesAnAllowedSSHRemoteWithAGrantedAgent(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		socket, userKey := startAgent(t, w)
		_, hostKey := newKey(t)
		config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), userKey.Marshal()) {
				return nil, errors.New("unknown key")
			}
			return nil, nil
		}}
		config.AddHostKey(hostKey)
		l, repo := listen(t, "tcp", remote+":0"), bareRepo(t)
		go accept(l, func(conn net.Conn) { serveGit(conn, config, repo) })
		host := l.Addr().String()
		flags := []string{"--allow-host", host, "--socket", socket}
		w.Write(w.Home+"/.ssh/id_ecdsa", "private")
		w.outside(newRepo + "git remote add origin ssh://git@" + host + "/repo")

		w.contains(w.refused("git fetch", flags...), "Host key verification failed")
		w.Write(w.Home+"/.ssh/known_hosts", knownhosts.Line([]string{host}, hostKey.PublicKey())+"\n")
		w.equal(w.inside(pushAndClone, flags...), "first")
		w.contains(w.refused("git fetch", "--socket", socket), "allow-host "+remote)
		w.refused("git fetch", "--allow-host", host)
		w.refused("cat ~/.ssh/id_ecdsa", flags...)
		w.refused("echo >>~/.ssh/known_hosts", flags...)

		aliases := w.Write(w.Home+"/.ssh/config", "Host forge\nHostName "+strings.Replace(host, ":", "\nPort ", 1))
		w.contains(w.inside("git ls-remote git@forge:repo", append(flags, "--allow-read", aliases)...), "refs/heads/main")
	})
}

func TestCommitsAreSignedByAGrantedAgent(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		socket, key := startAgent(t, w)
		w.Write(w.Home+"/.ssh/id.pub", string(ssh.MarshalAuthorizedKey(key)))
		w.outside(newRepo + "git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/id.pub; git config --global commit.gpgSign true")
		w.contains(w.inside(commit+"; git cat-file commit HEAD", "--socket", socket), "SSH SIGNATURE")
		w.equal(w.inside(commit), "owner:inside")
	})
}
