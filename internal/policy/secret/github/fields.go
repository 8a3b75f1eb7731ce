package github

import "strings"

// fields returns what a query may select on one of the kinds of object below.
// A plain name is a scalar, and NAME:KIND leads to another object.
//
// A kind is a place in the graph, not one of GitHub's types. A fork's parent is
// a Repository too, but as "neighbour" it shows little more than its name, so
// no path leads from the allowed repository into another.
func fields(kind string) string {
	const (
		connection = "totalCount pageInfo:page "
		summary    = "id databaseId name nameWithOwner url sshUrl description isPrivate isFork isArchived owner:account " +
			"hasIssuesEnabled hasWikiEnabled viewerPermission defaultBranchRef:named "
		post = "id url body author:account authorAssociation createdAt reactionGroups:reactions "
	)
	if item, ok := strings.CutPrefix(kind, "[]"); ok {
		return connection + "nodes:" + item + " edges:edge/" + item
	}
	if item, ok := strings.CutPrefix(kind, "edge/"); ok {
		return "cursor node:" + item
	}
	switch kind {
	case "query":
		return "repository:repository node:pull search:search viewer:viewer __type:type"
	case "mutation":
		return "createPullRequest:created"
	case "created":
		return "pullRequest:pull"
	case "search":
		return "issueCount " + fields("[]hit")
	case "repository":
		return summary + "mergeCommitAllowed rebaseMergeAllowed squashMergeAllowed parent:neighbour forks:[]neighbour " +
			"pullRequest:pull pullRequests:[]pull pullRequestTemplates:template"
	case "neighbour":
		return summary
	case "pull":
		return post + "fullDatabaseId number title state closed closedAt updatedAt isDraft additions deletions changedFiles " +
			"baseRefName baseRefOid headRefName headRefOid isCrossRepository maintainerCanModify mergeable mergeStateStatus " +
			"mergedAt reviewDecision isInMergeQueue isMergeQueueEnabled mergedBy:account mergeCommit:commit potentialMergeCommit:commit " +
			"baseRef:base headRepository:neighbour headRepositoryOwner:account autoMergeRequest:automerge " +
			"assignees:[]account assignedActors:[]account labels:[]label milestone:milestone files:[]file commits:[]change " +
			"comments:[]comment reviews:[]review latestReviews:[]review reviewRequests:[]request reviewThreads:[]thread " +
			"closingIssuesReferences:[]reference projectCards:[]card projectItems:[]card"
	case "base":
		return "name branchProtectionRule:protection compare:comparison"
	case "protection":
		return "requiresStrictStatusChecks requiredApprovingReviewCount"
	case "comparison":
		return "aheadBy behindBy status"
	case "automerge":
		return "authorEmail commitBody commitHeadline mergeMethod enabledAt enabledBy:account"
	case "comment":
		return post + "includesCreatedEdit isMinimized minimizedReason viewerDidAuthor path line diffHunk"
	case "review":
		return post + "state submittedAt commit:commit"
	case "thread":
		return "id isResolved isOutdated path line comments:[]comment"
	case "request":
		return "requestedReviewer:reviewer"
	case "reviewer":
		return "login name slug organization:account"
	case "change":
		return "commit:commit"
	case "commit":
		return "oid messageHeadline messageBody committedDate authoredDate authors:[]author statusCheckRollup:rollup"
	case "author":
		return "name email user:account"
	case "rollup":
		return "state contexts:checks"
	case "checks":
		return fields("[]check") + " checkRunCount statusContextCount checkRunCountsByState:tally statusContextCountsByState:tally"
	case "tally":
		return "state count"
	case "check":
		return "name context description state status conclusion createdAt startedAt completedAt targetUrl detailsUrl isRequired checkSuite:suite"
	case "suite":
		return "workflowRun:run"
	case "run":
		return "event workflow:named"
	case "file":
		return "path additions deletions changeType"
	case "label":
		return "id name description color"
	case "milestone":
		return "number title description dueOn"
	case "reactions":
		return "content users:count"
	case "reference":
		return "id number url repository:neighbour"
	case "card":
		return "id project:project column:named fieldValueByName:status"
	case "project":
		return "id name title"
	case "status":
		return "optionId name"
	case "template":
		return "filename body"
	case "account":
		return "id databaseId login name"
	case "viewer":
		return "login"
	case "type":
		return "fields:named enumValues:named"
	case "named":
		return "name"
	case "count":
		return "totalCount"
	case "page":
		return "hasNextPage endCursor"
	}
	return ""
}

// narrow returns the kind inside a fragment. A search finds issues too, so a
// hit shows nothing until it is known to be a pull request.
func narrow(kind, condition string) string {
	if kind == "hit" && condition == "PullRequest" {
		return "pull"
	}
	return kind
}

// lookup returns the kind that a field leads to, which is "" for a scalar.
func lookup(kind, field string) (next string, listed bool) {
	for entry := range strings.FieldsSeq("__typename " + fields(kind)) {
		if name, next, _ := strings.Cut(entry, ":"); name == field {
			return next, true
		}
	}
	return "", false
}
