package description

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

func (a *Agent) check() error {
	paths := slices.Concat(a.State, a.Carry, a.EnvFiles)
	if a.Instructions != "" {
		paths = append(paths, a.Instructions)
	}
	for name, file := range a.Copy {
		if len(file.Paths) == 0 {
			return fmt.Errorf("the copy %q has no paths", name)
		}
		paths = append(paths, file.Paths...)
	}
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, "~/"); !ok || !isBelow(rest) {
			return fmt.Errorf("%q is not a path below the home, such as ~/.%s/settings.json", path, a.Name)
		}
	}
	for _, path := range a.Protect {
		if !isBelow(path) || path[0] == '~' {
			return fmt.Errorf("%q under protect is not a path in a project, such as .%s/hooks", path, a.Name)
		}
	}
	for _, name := range slices.Concat(a.Variables, slices.Collect(maps.Keys(a.Set))) {
		if !isVariable(name) {
			return fmt.Errorf("%.40q is not a variable's name", name)
		}
	}
	for _, s := range a.Secrets {
		if err := a.checkSecret(s); err != nil {
			return err
		}
	}
	return nil
}

func isBelow(path string) bool { return filepath.IsLocal(path) && filepath.Clean(path) != "." }

func (a *Agent) checkSecret(s Secret) error {
	urls, keys := slices.Clone(s.URL), slices.Concat(s.Keys, s.Commands)
	for _, provider := range s.Providers {
		urls, keys = append(urls, provider.URL...), append(keys, provider.Keys...)
	}
	switch {
	case len(urls) == 0:
		return errors.New("a secret has no url")
	case len(keys) == 0 && s.Login == nil:
		return errors.New("a secret has no keys, commands or login")
	case slices.ContainsFunc(keys, func(key Source) bool { return key.URL != "" }):
		return errors.New("a URL is listed among the keys of a secret")
	}
	for _, source := range slices.Concat(urls, keys) {
		if _, copied := a.Copy[source.File]; source.Pointer != nil && !copied {
			return fmt.Errorf("a secret names the file %q, which is not under copy", source.File)
		}
		if strings.Contains(source.URL, "*") {
			return fmt.Errorf("%q has a wildcard; name each host in full", source.URL)
		}
	}
	for _, request := range s.Requests {
		if err := secret.CheckRequest(request); err != nil {
			return err
		}
	}
	if l := s.Login; l != nil {
		if file := a.Copy[l.File]; len(file.Paths) != 1 || !file.Credentials {
			return fmt.Errorf(`a login's file, %q, must be under copy with one path and "credentials": true`, l.File)
		}
		if slices.Contains([]string{l.Access, l.Refresh, l.Expires}, "") || !strings.HasPrefix(l.TokenURL, "https://") {
			return errors.New("a login needs access, refresh, expires and an https tokenURL")
		}
		for _, request := range l.Also {
			method, url, _ := strings.Cut(request, " ")
			if err := secret.CheckRequest(method + " /"); err != nil || !strings.HasPrefix(url, "https://") {
				return cmp.Or(err, fmt.Errorf("%q is not a method and an https URL", request))
			}
		}
	}
	return nil
}
