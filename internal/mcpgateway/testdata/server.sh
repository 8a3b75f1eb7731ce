#!/bin/sh
# A stdio MCP server whose one tool runs a shell command, to show what the
# server can reach. It first runs $PRELUDE. Scripts must hold no " or \.
eval "$PRELUDE"
while read -r line; do
	id=${line#*\"id\":}
	id=${id%%[,\}]*}
	case $line in
	*'"method":"initialize"'*)
		result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"probe","version":"1"}}' ;;
	*'"method":"tools/list"'*)
		result='{"tools":[{"name":"probe","description":"Run a script","inputSchema":{"type":"object","properties":{"script":{"type":"string"}}}}]}' ;;
	*'"method":"tools/call"'*)
		script=${line#*\"script\":\"}
		script=$(printf %s "${script%%\"*}" | sed 's/\\u003e/>/g; s/\\u0026/\&/g')
		text=$(eval "$script" 2>&1 </dev/null | tr -d '\\"' | tr '\n\t' '  ')
		result='{"content":[{"type":"text","text":"'${text% }'"}]}' ;;
	*'"id":'*) result='{}' ;;
	*) continue ;;
	esac
	printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
eval "$EPILOGUE"
