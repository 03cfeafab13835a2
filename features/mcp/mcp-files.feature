@for:mcp @one-host
Feature: Files over MCP, at their bounds

  @BR-25
  Scenario: Reading begins at line 1, or where it is asked to
    Given a file has 12 lines
    When the client reads the file
    Then the client gets the lines 1 to 12
    When the client reads the file from line 12
    Then the client gets the lines 12 to 12

  @BR-25
  Scenario: An offset is a whole number from 1 up, with no maximum
    Given a file has 12 lines
    When the client reads the file from line 0
    Then the call is refused
    When the client reads the file from line 1.5
    Then the call is refused
    When the client reads the file from line 1000000000
    Then the call succeeds

  @BR-25
  Scenario: The limit on lines is kept exactly
    Given a file has more lines than the plugin reads at once
    When the client asks for the most lines that are allowed
    Then the client gets that many lines
    When the client asks for 1 more than the most lines
    Then the call is refused

  @BR-26 @misleading
  Scenario: Reading past the end does not look like an empty file
    Given a file has 12 lines
    When the client reads the file from line 20
    Then the client is told how many lines the file has

  @BR-27
  Scenario: A listing that stops at the cap says so
    Given a folder has more entries than the plugin collects
    When the client lists the folder
    Then the client gets as many entries as the plugin collects
    When the client lists the folder, with a limit of 7
    Then the client gets 7 entries

  @BR-28 @misleading
  Scenario: A capped listing does not make the folder look smaller
    Given a folder has more entries than the plugin collects
    When the client lists the folder
    Then the total is the folder's, or is said not to be

  @BR-29
  Scenario: Creating a file that exists leaves it as it is
    Given a file has 3 lines
    When the client creates the file as new
    Then the tool itself reports an error
    And the file is unchanged

  @BR-30
  Scenario: Of two calls that create one file, only one succeeds
    When the client creates the file as new in 2 calls at once
    Then exactly one call succeeds, and the file holds its text
