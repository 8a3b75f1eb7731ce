package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// script returns the contender that times a command in a shell, which leaves the
// launch and the preparation out.
func (w *world) script(p prefix, prepare, command string) contender {
	text := prepare + "; from=$EPOCHREALTIME; " + command + "; to=$EPOCHREALTIME; echo $((${to/./} - ${from/./}))us"
	return func() (time.Duration, error) {
		out, err := w.output(p.with("bash", "-ec", text)...)
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(out)
	}
}

// A job is a command to run inside and outside.
type job struct {
	work             string
	flags            []string
	prepare, command string
	rounds           int
	most             float64
}

func (w *world) compareJobs(jobs ...job) (rows []row, _ error) {
	for _, j := range jobs {
		var t []samples
		_, err := w.inSandbox(j.flags, func(inside prefix) (err error) {
			if err = w.checkConfining(inside); err == nil {
				t, err = race(w.rounds(j.rounds), w.script(inside, j.prepare, j.command), w.script(nil, j.prepare, j.command))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		rows = append(rows, compare(j.work, t[0].median(), "outside", t[1].median(), j.most))
	}
	return rows, nil
}

func writeSources(dir string, files int) error {
	for i := range files {
		if err := writeFile(fmt.Sprintf("%s/%d/%d/%d.js", dir, i/400, i/20, i), strings.Repeat(fmt.Sprintln("// a line of file", i), 1+i%400)); err != nil {
			return err
		}
	}
	return nil
}

// fileWork times what makes the most calls that the gate sees.
func fileWork(w *world, files int) ([]row, error) {
	if err := writeSources(w.workspace+"/tree", files); err != nil {
		return nil, err
	}
	if _, err := w.output("tar", "cf", "tree.tar", "tree"); err != nil {
		return nil, err
	}
	return w.compareJobs(
		job{"Unpacking " + count(files, "file"), nil, "rm -rf out; mkdir out; sync", "tar xf tree.tar --no-same-owner -C out", 5, 2.5},
		job{"`grep -r` over them", nil, "true", "grep -r absent tree | cat", 21, 1.05},
		job{"The same under a hide pattern", []string{"--hide", "**/.env"}, "true", "grep -r absent tree | cat", 9, 4},
	)
}

// npmInstall installs packages of 40 files each from tarballs.
func npmInstall(w *world, packages int) ([]row, error) {
	w.addToPath(filepath.Join(w.tools, "node", "bin"))
	w.env = append(w.env, "npm_config_cache="+w.workspace+"/cache")
	for i := range packages {
		dir := fmt.Sprintf("%s/source/%d/package", w.workspace, i)
		if err := errors.Join(writeSources(dir, 40), writeFile(dir+"/package.json", fmt.Sprintf(`{"name": "p%d", "version": "1.0.0"}`, i))); err != nil {
			return nil, err
		}
	}
	const quiet = " --offline --no-audit --no-fund --silent"
	const pack = `mkdir packed; for d in source/*; do tar czf packed/${d#*/}.tgz -C $d package; done; echo {} > package.json; npm install ./packed/*.tgz`
	if _, err := w.output("sh", "-ec", pack+quiet); err != nil {
		return nil, err
	}
	return w.compareJobs(job{"`npm ci` of " + count(packages, "package") + " from a local cache", []string{"--env", "npm_config_cache"}, "rm -rf node_modules; sync", "npm ci" + quiet, 7, 1.15})
}

func launchWithPattern(w *world, files int) ([]row, error) {
	if err := w.linkFiles(files); err != nil {
		return nil, err
	}
	return w.compareLaunch("Launch with a pattern over "+count(files, "file"), []string{"--hide", "**/.env"}, "one without", w.usherRun(), 50, 1.5)
}

// linkFiles fills the workspace. Most are hard links: the same to whatever
// walks the tree, and quick to make.
func (w *world) linkFiles(files int) (err error) {
	const perDirectory = 100
	var first string
	for i := 0; i < files && err == nil; i++ {
		path := fmt.Sprintf("%s/%d/%d/%d", w.workspace, i/perDirectory/perDirectory, i/perDirectory, i)
		if i%perDirectory == 0 {
			first, err = path, writeFile(path, "")
		} else {
			err = os.Link(first, path)
		}
	}
	return err
}
