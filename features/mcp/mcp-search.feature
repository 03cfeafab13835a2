@for:mcp
Feature: Searching sessions over MCP

  Rule: DSH's index is off by default, and one log that cannot be read breaks it
    Background:
      Given the store holds 12 legacy sessions in 2 projects
      And 3 stored sessions mention "蓝鲸计划"

    @BR-13 @BR-14
    Scenario: With no index, the plugin scans
      When the client searches for "蓝鲸计划"
      Then the search finds every session that mentions it
      And the status shows the search backend "scan"

    @BR-13 @BR-14
    Scenario: A broken index does not break the search
      Given session search is turned on
      And 1 stored log cannot be migrated
      When the client searches for "蓝鲸计划"
      Then the search finds every session that mentions it
      And the status shows the search backend "scan"

    @BR-14 @one-host
    Scenario Outline: The index is used where DSH's search works
      Given session search is turned on
      And <broken> stored logs cannot be migrated
      When the client searches for "蓝鲸计划"
      Then the search finds every session that mentions it
      And the status shows the search backend "index"

      Examples:
        | broken |
        | 0      |
        | 1      |

    @BR-14 @host:format-v4 @host:dsh-0.4.0
    Scenario: The index is used once DSH gets past such a log
      Given session search is turned on
      And 1 stored log cannot be migrated
      And DSH has fixed upstream-search-persistence-failed
      When the client searches for "蓝鲸计划"
      Then the search finds every session that mentions it
      And the status shows the search backend "index"

    @BR-08 @performance @host:format-v3 @host:format-v4 @host:dsh-0.4.0
    Scenario: Searching makes no call of stat
      When the client searches for "蓝鲸计划"
      Then the search finds every session that mentions it
      And the plugin has called stat at most 0 times

  @one-host
  Rule: Counts and pages
    Background:
      Given DSH has stored 12 sessions in its own format
      And 8 stored sessions mention "zeppelin"

    @BR-35 @misleading
    Scenario: Scanned sessions and hits are counted apart
      When the client searches for "zeppelin"
      Then the search counts the scanned sessions and the hits apart

    @BR-35 @misleading
    Scenario: The counts mean the same with the index
      Given session search is turned on
      When the client searches for "zeppelin"
      Then the search counts the scanned sessions and the hits apart

    @BR-36 @BR-37
    Scenario: A small limit loses no hit
      When the client searches for "zeppelin", with a limit of 3
      Then the search gives 3 hits, and says how many are left
      And paging on finds every session that mentions it

    @BR-36
    Scenario: The depth of the scan is asked for apart
      When the client searches the newest 5 sessions for "zeppelin"
      Then the search finds every session that mentions it
      And the search counts the scanned sessions and the hits apart
