@for:mcp
Feature: Listing sessions over MCP
  DSH locates a log by its current format, whatever is on disk, and walks every project's folder for each stat.

  Rule: A small store of all three formats
    Background:
      Given the store holds 4 v4, 4 v3 and 4 legacy sessions in 3 projects

    @BR-06 @BR-07
    Scenario: Sessions are listed by when their logs were last written
      When the client lists sessions, with a limit of 20
      Then the list has the newest sessions first, each with the time of its log

    @BR-07
    Scenario: A log that cannot be found is no error
      Given the plugin looks for logs in the wrong folder
      When the client lists sessions, with a limit of 20
      Then each session has the time of its log or, if DSH cannot locate that, of its creation

    @BR-08 @performance @host:format-v3 @host:format-v4 @host:dsh-0.4.0
    Scenario: Listing makes no call of stat
      When the client lists sessions, with a limit of 20
      Then the list is as long as asked for
      And the plugin has called stat at most 0 times

    @BR-10 @performance
    Scenario: A brief list reads no log
      When the client lists sessions, with a limit of 20
      Then the list is as long as asked for
      And the plugin has read at most 0 stored logs

    @BR-10 @performance
    Scenario: A full list reads the logs of its page alone
      When the client lists sessions in full, with a limit of 3
      Then each listed session has its title and its counts
      And the plugin has read at most 3 stored logs

  Rule: One format and one kind of path at a time
    @BR-06 @one-host
    Scenario Outline: A stored session has the time of its log
      Given the store holds 4 <format> sessions in 2 projects
      When the client lists sessions, with a limit of 20
      Then each session in a project with a name in <language> has the time of its log

      Examples:
        | format | language |
        | v4     | English  |
        | v4     | Chinese  |
        | v3     | English  |
        | v3     | Chinese  |
        | legacy | English  |
        | legacy | Chinese  |

  Rule: A damaged store
    @BR-12 @misleading
    Scenario: A log that cannot be read is counted once
      Given the store holds 4 legacy sessions in 2 projects
      And 1 stored log cannot be migrated
      When the client lists sessions in full, with a limit of 20
      Then the list counts 1 as skipped

  Rule: A store of months of work
    Background:
      Given the store holds 14 v4, 134 v3 and 49 legacy sessions in 30 projects

    @BR-09 @BR-11 @IN-08 @performance @host:format-v4 @host:dsh-0.4.0
    Scenario Outline: The list comes long before the client gives up
      Given the client gives up after 20 seconds
      When the client lists sessions, with a limit of <limit>
      Then the answer comes within <seconds> seconds

      Examples:
        | limit | seconds |
        | 1     | 1.5     |
        | 50    | 3       |

    # A slow plugin passes this scenario, which distinguishes a timeout from a contract violation.
    @BR-12 @host:format-v4 @host:dsh-0.4.0 @host:real:0.2.1rc2
    Scenario: However long it takes, the list is whole
      Given the client gives up after 2 minutes
      When the client lists sessions, with a limit of 50
      Then the list is as long as asked for
      And the list counts 0 as skipped
