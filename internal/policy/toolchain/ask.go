package toolchain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (q *inquiry) decode(ctx context.Context, answer any, env []string, args ...string) error {
	data, err := q.run(ctx, env, args...)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, answer); err != nil {
		return fmt.Errorf("%s gave an unexpected answer: %w", q.program, err)
	}
	return nil
}

func (q *inquiry) askGo(ctx context.Context) error {
	var answer struct{ GOPROXY, GOSUMDB, GOPRIVATE, GONOPROXY, GONOSUMDB string }
	err := q.decode(ctx, &answer, []string{"GOTOOLCHAIN=local", "GOWORK=off"},
		"env", "-json", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB")
	if err != nil {
		return err
	}
	// Go lets a URL leave out its scheme.
	allow := func(address string) string {
		if !strings.Contains(address, "://") {
			address = "https://" + address
		}
		return q.allow(address)
	}
	var proxies string
	for rest := answer.GOPROXY; rest != ""; {
		end := strings.IndexAny(rest+",", ",|") // the separator says when to fall back
		proxy, separator := strings.TrimSpace(rest[:end]), rest[end:min(end+1, len(rest))]
		rest = rest[end+len(separator):]
		if proxy != "direct" && proxy != "off" {
			proxy = allow(proxy)
		}
		if proxy != "" {
			proxies += proxy + separator
		}
	}
	if len(q.layer.Rules) == 0 {
		q.layer.Warn(q.source, "GOPROXY names no server; allow the hosts of your modules with --allow-host")
	}
	q.set("GOPROXY", strings.TrimRight(proxies, ",|"))
	switch sumdb := strings.Fields(answer.GOSUMDB); { // NAME[+KEY] [URL]
	case len(sumdb) > 1:
		answer.GOSUMDB = sumdb[0] + " " + allow(sumdb[1])
	case len(sumdb) == 1 && sumdb[0] != "off":
		name, _, _ := strings.Cut(sumdb[0], "+")
		allow(name)
	}
	q.set("GOSUMDB", answer.GOSUMDB)
	q.set("GOPRIVATE", answer.GOPRIVATE)
	q.set("GONOPROXY", answer.GONOPROXY)
	q.set("GONOSUMDB", answer.GONOSUMDB)
	return nil
}

// askNPM hands its answer on in ~/.npmrc, which pnpm, yarn and bun read too
// and which, unlike a variable, ranks below a project's own file.
func (q *inquiry) askNPM(ctx context.Context) error {
	var answer map[string]json.RawMessage // the keys of scopes are not known in advance
	if err := q.decode(ctx, &answer, nil, "config", "list", "--json", "--global", "--no-update-notifier", "--logs-max=0"); err != nil {
		return err
	}
	var npmrc string
	for _, key := range slices.Sorted(maps.Keys(answer)) {
		scoped := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
		var address string
		if key != "registry" && !scoped || json.Unmarshal(answer[key], &address) != nil {
			continue
		}
		if address = q.allow(address); address == "" {
			continue
		}
		npmrc += key + "=" + address + "\n"
		if !scoped {
			q.set("COREPACK_NPM_REGISTRY", strings.TrimSuffix(address, "/"))
		}
	}
	if npmrc == "" {
		return fmt.Errorf("%s names none", q.program)
	}
	var authority string
	if json.Unmarshal(answer["cafile"], &authority) == nil && q.showAuthority(authority) {
		npmrc += "cafile=" + authority + "\n"
	}
	return q.writeConfig(".npmrc", npmrc)
}

// pipQuestion asks pip's own option parser, as pip config shows no defaults
// and does not know that the default index keeps its files on a second host.
const pipQuestion = `
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("install").parse_args([])
print(json.dumps({"index": options.index_url, "extra": options.extra_index_urls, "insecure": options.trusted_hosts,
                  "cert": options.cert, "default": PyPI.simple_url, "files": PyPI.file_storage_domain}))
`

func (q *inquiry) askPip(ctx context.Context) error {
	var answer struct {
		Index, Default, Files, Cert string
		Extra, Insecure             []string
	}
	if err := q.decode(ctx, &answer, nil, "-I", "-c", pipQuestion); err != nil {
		return err
	}
	allow := func(address string) string {
		if strings.TrimSuffix(address, "/") == answer.Default {
			q.allow("https://" + answer.Files)
		}
		return q.allow(address)
	}
	index := allow(answer.Index)
	if index == "" {
		return fmt.Errorf("%s names no server", q.program)
	}
	var extra []string
	for _, address := range answer.Extra {
		if address = allow(address); address != "" {
			extra = append(extra, address)
		}
	}
	q.set("PIP_INDEX_URL", index)
	q.set("PIP_EXTRA_INDEX_URL", strings.Join(extra, " "))
	q.set("PIP_TRUSTED_HOST", strings.Join(answer.Insecure, " "))
	if q.showAuthority(answer.Cert) {
		q.set("PIP_CERT", answer.Cert)
	}
	// uv reads none of pip's settings, and would ask a host that is not allowed.
	if uv := cmp.Or(q.Env.Get("UV_DEFAULT_INDEX"), q.Env.Get("UV_INDEX_URL")); uv != "" {
		q.set("UV_DEFAULT_INDEX", allow(uv))
	} else if strings.TrimSuffix(index, "/") != answer.Default {
		q.set("UV_DEFAULT_INDEX", index)
	}
	return nil
}
