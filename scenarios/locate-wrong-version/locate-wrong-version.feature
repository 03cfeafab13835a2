Feature: A located log that is not there
  sessionPersistence.locate() names the file of the current format, whichever format the session was written in.

  @BR-01 @BR-02
  Scenario: Every located path exists
    Given the bug under test is upstream-locate-current-version
    And the store holds 14 v4, 137 v3 and 49 legacy sessions in 30 projects
    Then every path that the host locates exists
