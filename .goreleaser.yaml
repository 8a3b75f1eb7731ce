version: 2
project_name: usher
env: [CGO_ENABLED=0]

before:
  hooks:
    - env SOURCE_DATE_EPOCH={{ .CommitTimestamp }} go run -trimpath ./packaging/manual packaging/generated

builds:
  - main: ./cmd/usher
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X {{ .ModulePath }}/internal/sys/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files:
      - LICENSE
      - README*
      - { src: packaging/generated/man1, dst: man1 }
      - { src: packaging/generated/completions, dst: completions }

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The usher project
    homepage: https://{{ .ModulePath }}
    license: Apache-2.0
    section: devel
    description: |-
      Confine coding agents under one policy
      usher runs a coding agent, or any command, in a sandbox whose files and
      network follow one policy, and can show what the kernel enforces.
    suggests: [bubblewrap]
    mtime: "{{ .CommitDate }}"
    contents:
      - { src: packaging/apparmor/usher, dst: /usr/share/usher/apparmor/usher }
      - { src: packaging/generated/man1/*, dst: /usr/share/man/man1/ }
      - { src: packaging/generated/completions/usher.bash, dst: /usr/share/bash-completion/completions/usher }
      - { src: packaging/generated/completions/_usher, dst: /usr/share/zsh/vendor-completions/_usher }
      - { src: packaging/generated/completions/usher.fish, dst: /usr/share/fish/vendor_completions.d/usher.fish }
      - { src: LICENSE, dst: /usr/share/doc/usher/copyright }
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm

checksum:
  name_template: checksums.txt

release:
  draft: true
  prerelease: auto
